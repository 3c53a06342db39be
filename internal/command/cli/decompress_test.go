package cli_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestCompressedFiles(t *testing.T) {
	var text []byte
	for i := range 40000 {
		text = fmt.Appendf(text, "line %d\n", i)
	}
	var gz bytes.Buffer
	zipper := gzip.NewWriter(&gz)
	_, err := zipper.Write(text)
	check(t, err)
	check(t, zipper.Close())
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	for name, packed := range map[string]string{"in.GZ": gz.String(), "in.zst": string(encoder.EncodeAll(text, nil))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			succeed(t, "", "produce", dir, "t", writeFile(t, name, packed+packed))
			wantConsumed(t, string(text)+string(text), dir)

			for _, size := range []int{len(packed) * 3 / 4, len(packed) - 1} {
				dir = t.TempDir()
				r := run(t, "", "produce", dir, "t", writeFile(t, name, packed[:size]))
				stored := succeed(t, "", "consume", dir, "t")
				r.wantExit(t, 1, "cut short", fmt.Sprintf("\n%d records stored", strings.Count(stored, "\n")))
				if stored == "" || !bytes.HasPrefix(text, []byte(stored)) {
					t.Errorf("cut at %d: what is stored is not the first lines", size)
				}
			}

			damaged := []byte(packed)
			damaged[len(damaged)-2]++
			run(t, "", "produce", t.TempDir(), "t", writeFile(t, name, string(damaged))).wantExit(t, 1, "is damaged", "check the records")
			run(t, "", "produce", t.TempDir(), "t", writeFile(t, name, packed+"plain text after it")).wantExit(t, 1, "something else follows")

			dir = filepath.Join(t.TempDir(), "new")
			for content, want := range map[string]string{"": "is empty", "plain text, misnamed\n": "its name says", packed[:2]: "cut short", packed[:12]: "cut short"} {
				run(t, "", "produce", dir, "t", writeFile(t, name, content)).wantExit(t, 1, want, "nothing was stored")
			}
			if _, err := os.Stat(dir); err == nil {
				t.Error("a refused file made a store")
			}
		})
	}
}

// The decompressor meets the cut before it has handed over one byte.
func TestSmallGzipFileCutShort(t *testing.T) {
	t.Parallel()
	var gz bytes.Buffer
	zipper := gzip.NewWriter(&gz)
	_, err := zipper.Write([]byte("a\nb\nhalf"))
	check(t, err)
	check(t, zipper.Flush())
	dir := t.TempDir()
	run(t, "", "produce", dir, "t", writeFile(t, "in.gz", gz.String()[:gz.Len()-4])).wantExit(t, 1, "the gzip file is cut short", "2 records stored")
	wantConsumed(t, "a\nb\n", dir)
}
