package journal

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

func member(partition int32) *Member {
	return &Member{ID: sidefile.Identity{Topic: [16]byte{7}, Partition: partition}}
}

// fileOf returns a file with a block for each text.
func fileOf(generation uint64, texts ...string) (data []byte) {
	for i, text := range texts {
		var b block
		b.add(member(0), Entry{Bytes: []byte(text)})
		data = append(data, b.finish(generation, i == 0)...)
	}
	return data
}

func textsOf(t *testing.T, data []byte) string {
	t.Helper()
	var texts []string
	if err := parse(data, func(_ sidefile.Identity, e Entry) { texts = append(texts, string(e.Bytes)) }); err != nil {
		t.Fatal(err)
	}
	return strings.Join(texts, " ")
}

func TestAFileIsLaidOutAsDocumented(t *testing.T) {
	var b block
	b.add(member(3), Entry{Truncations: 4, Segment: 5, Position: 6, Bytes: []byte("ab")})
	sum := func(seed uint32, text string) uint32 { return crc32.Update(seed, castagnoli, []byte(text)) }
	zeros := func(n int) string { return string(make([]byte, n)) }
	header := "FJNL" + zeros(3) + "\x01" + zeros(7) + "\x09"
	body := zeros(3) + "\x2e" + "\x07" + zeros(15) + zeros(3) + "\x03" + zeros(7) + "\x04" + zeros(7) + "\x05" + zeros(3) + "\x06" + zeros(3) + "\x02" + "ab"
	want := append(be.AppendUint32(be.AppendUint32([]byte(header), sum(0, header)), sum(sum(0, header), body)), body...)
	if got := b.finish(9, true); !bytes.Equal(got, want) {
		t.Fatalf("got  %x\nwant %x", got, want)
	}
}

func TestOnlyEntriesThatFollowOnAreJoined(t *testing.T) {
	first := member(0)
	for name, c := range map[string]struct {
		member *Member
		next   Entry
		want   string
	}{
		"the next bytes":     {first, Entry{Position: 2}, "0:{0 0 0 abcd} "},
		"a gap":              {first, Entry{Position: 3}, "0:{0 0 0 ab} 0:{0 0 3 cd} "},
		"another segment":    {first, Entry{Segment: 1, Position: 2}, "0:{0 0 0 ab} 0:{0 1 2 cd} "},
		"after a truncation": {first, Entry{Truncations: 1, Position: 2}, "0:{0 0 0 ab} 0:{1 0 2 cd} "},
		"another partition":  {member(1), Entry{Position: 2}, "0:{0 0 0 ab} 1:{0 0 2 cd} "},
	} {
		entry := Entry{Bytes: []byte("ab")}
		c.next.Bytes = []byte("cd")
		var one, two, three block
		one.add(first, entry)
		one.add(c.member, c.next)
		two.add(first, entry)
		three.add(c.member, c.next)
		for _, data := range [][]byte{one.finish(1, true), slices.Concat(two.finish(1, true), three.finish(1, false))} {
			contents, got := Contents{}, ""
			err := parse(data, contents.add)
			for partition := range int32(2) {
				for _, e := range contents[member(partition).ID] {
					got += fmt.Sprintf("%d:{%d %d %d %s} ", partition, e.Truncations, e.Segment, e.Position, e.Bytes)
				}
			}
			if got != c.want || err != nil {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
}

func TestAFileEndsAtItsFirstWrongByte(t *testing.T) {
	texts := []string{"one", "two", "three"}
	whole := fileOf(1, texts...)
	for at := range whole {
		intact := 0
		for len(fileOf(1, texts[:intact+1]...)) <= at {
			intact++
		}
		garbled := bytes.Clone(whole)
		garbled[at] ^= 1
		for _, data := range [][]byte{garbled, whole[:at], slices.Concat(whole[:at], bytes.Repeat([]byte{^whole[at]}, 200))} {
			if got, want := textsOf(t, data), strings.Join(texts[:intact], " "); got != want {
				t.Fatalf("with byte %d wrong: got %q, want %q", at, got, want)
			}
		}
	}
}

func TestNoBlockOfAnotherGenerationPasses(t *testing.T) {
	old, fresh := fileOf(1, "a", "b", "c"), fileOf(2, "x", "y")
	one := len(fileOf(1, "a"))
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"old blocks behind new ones": {slices.Concat(fresh, old[len(fresh):]), "x y"},
		"only the header is new":     {slices.Concat(fresh[:fileHeaderLen], old[fileHeaderLen:]), ""},
		"only the header is old":     {slices.Concat(old[:fileHeaderLen], fresh[fileHeaderLen:]), ""},
		"a new block among old ones": {slices.Concat(old[:one], fresh[one:], old[len(fresh):]), "a"},
		"zeros written ahead":        {slices.Concat(fresh, zeros[:]), "x y"},
	} {
		if got := textsOf(t, c.data); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	data := fileOf(1, "a")
	be.PutUint32(data[len(tag):], version+1)
	be.PutUint32(data[fileHeaderLen-4:], crc32.Checksum(data[:fileHeaderLen-4], castagnoli))
	if err := parse(data, Contents{}.add); !errors.Is(err, logerr.ErrFormat) {
		t.Fatalf("got %v", err)
	}
}

func TestAFileFillsFurtherTheMoreMembersItHas(t *testing.T) {
	for _, c := range []struct {
		members            int
		maxFileBytes, want int64
	}{
		{0, 64 << 20, 4 << 20},
		{16, 64 << 20, 4 << 20},
		{64, 64 << 20, 16 << 20},
		{100_000, 64 << 20, 48 << 20},
		{1, 4000, 3000},
	} {
		if got := turnAt(c.members, c.maxFileBytes); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
