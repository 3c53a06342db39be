package fuzz

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// journalFile returns a file of one block with true checksums.
func journalFile(version uint32, entries []byte) []byte {
	header := be.AppendUint64(be.AppendUint32([]byte("FJNL"), version), 1)
	seed := crc32.Checksum(header, castagnoli)
	block := append(be.AppendUint32(nil, uint32(len(entries))), entries...)
	return slices.Concat(be.AppendUint32(header, seed), be.AppendUint32(nil, crc32.Update(seed, castagnoli, block)), block)
}

// FuzzJournal checks that a journal gives no bytes that it does not hold, and that nothing
// behind a block takes away from it.
func FuzzJournal(f *testing.F) {
	const entryHeaderLen = 44
	entry := func(position, length uint32, text string) []byte {
		return append(be.AppendUint32(be.AppendUint32(make([]byte, entryHeaderLen-8), position), length), text...)
	}
	f.Add(uint32(1), slices.Concat(entry(0, 2, "ab"), entry(2, 1, "c"), entry(9, 0, "")), []byte{})
	f.Add(uint32(1), entry(1<<32-1, 1<<32-1, "ab"), []byte("crc.\xff\xff\xff\xff"))
	f.Add(uint32(1), entry(0, 1, "a"), journalFile(1, entry(1, 1, "b"))[20:])
	f.Add(uint32(2), entry(0, 1, "a"), journalFile(1, entry(1, 1, "b")))

	dir := f.TempDir()
	read := func(t *testing.T, file []byte) (journal.Contents, error) {
		noError(t, os.WriteFile(filepath.Join(dir, journal.Names[0]), file, 0o600))
		contents, err := journal.Read(vfs.For(dir), []string{dir})
		if err != nil {
			wantKind(t, err, logerr.ErrFormat)
		}
		given := 0
		for _, entries := range contents {
			for _, e := range entries {
				given += entryHeaderLen + len(e.Bytes)
			}
		}
		if given > len(file) {
			t.Fatalf("%d bytes of entries from a file of %d", given, len(file))
		}
		return contents, err
	}
	f.Fuzz(func(t *testing.T, version uint32, entries, rest []byte) {
		_, _ = read(t, rest) // which checks the error
		file := journalFile(version, entries)
		alone, err := read(t, file)
		if (err != nil) != (version > 1) {
			t.Fatalf("version %d gives %v", version, err)
		}
		longer, _ := read(t, append(file, rest...))
		for id, entries := range alone {
			for i, e := range entries {
				if i >= len(longer[id]) || longer[id][i].Position != e.Position || !bytes.HasPrefix(longer[id][i].Bytes, e.Bytes) {
					t.Fatalf("%+v has become %+v", entries, longer[id])
				}
			}
		}
	})
}
