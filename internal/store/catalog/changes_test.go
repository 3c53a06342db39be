package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log/logerr"
)

var revision = ID{7}

// creations returns the file that creates those topics.
func creations(t *testing.T, topics ...Topic) []byte {
	disk := simfs.New(simfs.Traits{}, 0)
	f := ChangeFile{FS: disk, Root: "/", Revision: revision, MaxBytes: 1 << 20}
	for _, topic := range topics {
		if err := f.Append(Change{Put: &topic}); err != nil {
			t.Fatal(err)
		}
	}
	return disk.Files("/")[ChangesName]
}

func named(name string) Topic { return Topic{Name: name, Partitions: 1} }

func TestChangesThatAreCutShortAreNoDamage(t *testing.T) {
	data := creations(t, named("a"), named("b"), named("c"))
	for n := range len(data) + 1 {
		for _, rest := range [][]byte{nil, make([]byte, 300), []byte("ju\nnk\n")} {
			c := Catalog{Revision: revision}
			err := c.replay(append(data[:n:n], rest...))
			if want := bytes.Count(data[:n], []byte("\n")); err != nil || len(c.Topics()) != want {
				t.Fatalf("%d bytes and %q give %d topics, want %d: %v", n, rest, len(c.Topics()), want, err)
			}
		}
	}
}

func TestDamageToAnyChangeIsReportedAndCostsOnlyThatOne(t *testing.T) {
	data := creations(t, named("a"), named("b"), named("c"))
	for at := range bytes.LastIndexByte(data, '\n') + 1 {
		c, flipped := Catalog{Revision: revision}, bytes.Clone(data)
		flipped[at] ^= 0x20
		if err := c.replay(flipped); !errors.Is(err, logerr.ErrCorrupt) || len(c.Topics()) != 2 {
			t.Fatalf("a flip at byte %d leaves %d topics: %v", at, len(c.Topics()), err)
		}
	}
}

func TestChangesThatMakeNoSenseAreDamage(t *testing.T) {
	for _, topic := range []Topic{named("../a"), {Name: "a"}, named("a").Place(map[int]ID{0: {9}})} {
		c := Catalog{Revision: revision}
		if err := c.replay(creations(t, topic)); !errors.Is(err, logerr.ErrCorrupt) || len(c.Topics()) > 0 {
			t.Errorf("%+v: got %v", topic, err)
		}
	}
}

func TestChangesToAnotherRevisionAreIgnored(t *testing.T) {
	for _, c := range []Catalog{{}, {Revision: ID{8}}} {
		if err := c.replay(creations(t, named("a"), named("b"))); err != nil || len(c.Topics()) > 0 {
			t.Errorf("revision %v gets %v, %v", c.Revision, c.Topics(), err)
		}
	}
}

func TestAReaderMissesNoChangeThatIsFoldedInMeanwhile(t *testing.T) {
	for before, folded := 1, true; folded; before++ {
		disk := simfs.New(simfs.Traits{}, 0)
		data, err := Catalog{Revision: revision}.Marshal()
		err = errors.Join(err, vfs.Replace(disk, "/"+FileName, data), vfs.Replace(disk, "/"+ChangesName, creations(t, named("a"))))
		if err != nil {
			t.Fatal(err)
		}
		calls := 0
		disk.Intercept(func(simfs.Call) error {
			calls++
			if calls == before {
				return catalogOf(named("a")).Save(disk, "/")
			}
			return nil
		})
		c, _, err := Load(disk, "/")
		if _, found := c.Find("a"); err != nil || !found {
			t.Fatalf("a fold before call %d loses the topic: %v", before, err)
		}
		folded = calls >= before
	}
}

func TestRemovedTopicsLeaveNothingBehind(t *testing.T) {
	var c Catalog
	for i := range byte(100) {
		name := fmt.Sprint("a.", i)
		c.Put(Topic{Name: name, ID: ID{1, i}})
		c.Put(Topic{Name: name, ID: ID{2, i}})
		c.Remove(name)
	}
	if n := len(c.byName) + len(c.byFoldedName) + len(c.byID); n > 0 {
		t.Fatalf("%d entries are left", n)
	}
}

func TestANewRevisionKeepsTheSize(t *testing.T) {
	sizes := map[int]bool{}
	for i := range byte(100) {
		data, err := Catalog{Revision: ID{1, i}}.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		sizes[len(data)] = true
	}
	if len(sizes) != 1 {
		t.Fatalf("the sizes are %v", sizes)
	}
}
