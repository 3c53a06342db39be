// Package catalog keeps the list of a store's topics and their settings, in
// furrow.json, and squares it with the directories that are really there.
package catalog

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/engine/config"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// FileName is the catalog's name in a store's root.
const FileName = "furrow.json"

// format is the version of everything that a store keeps.
const format = 2

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Catalog is the contents of furrow.json, with its changes. Copies of one share their
// topics. It is not safe for concurrent use.
type Catalog struct {
	Store ID
	Epoch int32  // raised by each writer that takes the store over
	Disks []Disk // the extra directories
	entries

	// FileMode is that of the files that the store makes.
	FileMode vfs.Perm

	// Revision is new each time that a store writes the file, and changes name the one
	// that they follow. It is zero in a backup.
	Revision ID

	// Outdated says that it was read from a file with an earlier format.
	Outdated bool
}

// Topic is a topic's entry.
type Topic struct {
	Name string `json:"name"`
	ID   ID     `json:"id"`

	// Partitions is 0 when only some of a Kafka topic's partitions are here,
	// and nobody has said how many there are.
	Partitions int `json:"partitions"`

	// Guessed says that Partitions is only the number of directories found.
	Guessed bool `json:"guessed,omitempty"`

	// Held lists the partitions that exist, when those are not all of them.
	Held []int `json:"held,omitempty"`

	// Placed gives the disk of each partition that is not in the main directory.
	Placed map[int]ID `json:"placed,omitempty"`

	// Creating and Deleting are recorded before any directory is touched, and
	// the next writable open finishes the job.
	Creating bool `json:"creating,omitempty"`
	Deleting bool `json:"deleting,omitempty"`

	// Gaps says that the topic may lack offsets without having lost them.
	Gaps bool `json:"gaps,omitempty"`

	Settings config.Settings `json:"settings"`
}

// Existing returns the partitions whose directories must be there.
func (t Topic) Existing() []int {
	if t.Creating || t.Partitions == 0 {
		return t.Held
	}
	return t.All()
}

// All returns the partitions that the topic has once it is created.
func (t Topic) All() []int {
	if t.Partitions == 0 {
		return t.Held
	}
	all := make([]int, t.Partitions)
	for i := range all {
		all[i] = i
	}
	return all
}

// lists reports whether a partition is one of All.
func (t Topic) lists(id int) bool {
	_, held := slices.BinarySearch(t.Held, id)
	return held || id >= 0 && id < t.Partitions
}

// Count returns the number of partitions by which keys are routed, or 0 if that
// is unknown. While partitions are being added it is the old number.
func (t Topic) Count() int {
	ids := t.Existing()
	if n := len(ids); n > 0 && n <= MaxPartitions && ids[n-1] == n-1 {
		return n
	}
	return 0
}

// ID identifies a store, a disk, or a topic among those that have had its name.
type ID [16]byte

// NewID returns a random ID.
func NewID() (id ID) {
	_, _ = rand.Read(id[:]) // documented never to fail
	return id
}

// String spells the ID as Kafka spells a topic's.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText spells the ID as String does.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText undoes MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not an id", text)
	}
	*id = ID(raw)
	return nil
}

// document is the file. The checksum covers the topics, any disks, revision and file mode,
// without white space. It is there because one flipped digit in a setting could
// delete data; whoever edits the file by hand removes it.
type document struct {
	Format   int             `json:"format"`
	Store    ID              `json:"store"`
	Epoch    int32           `json:"epoch"`
	Revision ID              `json:"revision,omitzero"`
	FileMode vfs.Perm        `json:"fileMode,omitempty"`
	Disks    json.RawMessage `json:"disks,omitempty"`
	Topics   json.RawMessage `json:"topics"`
	Checksum *uint32         `json:"checksum,omitempty"`
}

func (doc document) checksum() (uint32, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, doc.Topics)
	if err == nil && doc.Disks != nil {
		err = json.Compact(&compact, doc.Disks)
	}
	if doc.Revision != (ID{}) {
		compact.WriteString(doc.Revision.String())
	}
	if doc.FileMode != 0 {
		fmt.Fprint(&compact, doc.FileMode)
	}
	return crc32.Checksum(compact.Bytes(), castagnoli), err
}

// Marshal returns the catalog as it is stored.
func (c Catalog) Marshal() ([]byte, error) {
	topics, err := json.Marshal(c.Topics())
	if err != nil {
		return nil, err
	}
	doc := document{Format: format, Store: c.Store, Epoch: c.Epoch, Revision: c.Revision, FileMode: c.FileMode, Topics: topics}
	if len(c.Disks) > 0 {
		doc.Disks, err = json.Marshal(c.Disks)
		if err != nil {
			return nil, err
		}
	}
	sum, err := doc.checksum()
	if err != nil {
		return nil, err
	}
	doc.Checksum = &sum
	data, err := json.MarshalIndent(doc, "", "  ")
	// The reserve follows the file's size, so a new revision must not change that by its checksum's digits.
	const maxDigits = 10
	padding := strings.Repeat(" ", maxDigits-len(fmt.Sprint(sum)))
	return append(data, padding+"\n"...), err
}

// Parse reads a stored catalog. The error matches ErrFormat or ErrCorrupt.
func Parse(data []byte) (Catalog, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // as some editors save it
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > format {
		return Catalog{}, fmt.Errorf("%w: the store has format %d, and this Furrow reads up to %d", logerr.ErrFormat, version.Format, format)
	}
	c, err := parse(data)
	if err != nil {
		return Catalog{}, &vfs.MalformedError{Reason: err.Error()}
	}
	return c, nil
}

func parse(data []byte) (Catalog, error) {
	doc, err := decodeStrictly[document](data)
	if err != nil {
		return Catalog{}, err
	}
	if doc.Format < 1 {
		return Catalog{}, errors.New("it names no format")
	}
	if sum, err := doc.checksum(); err != nil || doc.Checksum != nil && sum != *doc.Checksum {
		return Catalog{}, errors.New(`its checksum does not match (after editing it by hand, remove "checksum")`)
	}
	if !doc.FileMode.Valid() {
		return Catalog{}, fmt.Errorf("its fileMode, %#o in octal, is not one that a store can have", doc.FileMode)
	}
	topics, err := decodeStrictly[[]Topic](doc.Topics)
	if err != nil {
		return Catalog{}, err
	}
	c := Catalog{Store: doc.Store, Epoch: max(doc.Epoch, 0), Revision: doc.Revision, FileMode: doc.FileMode, Outdated: doc.Format < format}
	for _, t := range topics {
		if err := t.check(); err != nil {
			return Catalog{}, err
		}
		if _, listed := c.Find(t.Name); listed {
			return Catalog{}, fmt.Errorf("topic %q is listed twice", t.Name)
		}
		c.Put(t)
	}
	if doc.Disks != nil {
		c.Disks, err = decodeStrictly[[]Disk](doc.Disks)
		if err != nil {
			return Catalog{}, err
		}
	}
	return c, c.checkDisks()
}

func decodeStrictly[T document | []Topic | []Disk | Change](data []byte) (v T, err error) {
	if !json.Valid(data) {
		return v, errors.New("it is not valid JSON")
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	err = d.Decode(&v)
	return v, err
}

func (t Topic) check() error {
	if err := checkStored(t.Name); err != nil {
		return err
	}
	sound := t.Partitions >= 0 && t.Partitions <= MaxPartitions && len(t.All()) > 0
	for i, id := range t.Held {
		sound = sound && id >= 0 && (id < t.Partitions || t.Partitions == 0) && (i == 0 || id > t.Held[i-1])
	}
	if !sound {
		return fmt.Errorf("the partitions of topic %q make no sense", t.Name)
	}
	return nil
}
