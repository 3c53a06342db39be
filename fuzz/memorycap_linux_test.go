// The race detector's shadow memory alone is more than the cap.

//go:build !race

package fuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

const (
	memoryCap = 512 << 20
	overCap   = 640 << 20

	// maxCPU is what "quickly" means. It is processor time, which a busy
	// machine does not stretch as it does the clock's.
	maxCPU = 5 * time.Second

	cappedJobVariable   = "FURROW_CAPPED_JOB"
	cappedStoreVariable = "FURROW_CAPPED_STORE"
)

// What a capped child can be asked to do.
const (
	jobRead      = "read"
	jobWritable  = "open writable and read"
	jobOverspend = "overspend"
	jobServe     = "serve"
)

func TestCapStopsOverspending(t *testing.T) {
	t.Parallel()
	if out, err := runCapped(t, jobOverspend, ""); err == nil || !strings.Contains(out, "memory") {
		t.Fatalf("the child outlived the cap: %v\n%s", err, out)
	}
}

func TestFalseSizesAreRefusedUnderCap(t *testing.T) {
	t.Parallel()
	const (
		tooLarge  = "decompresses to more than"
		malformed = "a record is malformed"
	)
	mebibyte := batch.Record{Value: make([]byte, 1<<20)}
	stream := func(codec batch.Codec) []byte { return encodeBatch(t, codec, 0, mebibyte)[batch.HeaderSize:] }
	// A bomb is the middle of a stream many times over, which saves compressing it all.
	bomb := func(codec batch.Codec, head, tail int) []byte {
		s := stream(codec)
		return forgeBatch(t, codec, 1, slices.Concat(s[:head], bytes.Repeat(s[head:len(s)-tail], overCap>>20), s[len(s)-tail:]))
	}
	record := encodeBatch(t, batch.Uncompressed, 0, batch.Record{})[batch.HeaderSize:]
	// withHeaders starts a record whose headers take size bytes.
	withHeaders := func(count, size int64) []byte {
		body := binary.AppendVarint([]byte{0, 0, 0, 1, 1}, count)
		return append(binary.AppendVarint(nil, int64(len(body))+size), body...)
	}
	withLength := func(length uint32) []byte {
		b := encodeBatch(t, batch.Uncompressed, 0, batch.Record{})
		be.PutUint32(b[atLength:], length)
		return b
	}
	snappyClaim := func(size uint64) []byte { return append(binary.AppendUvarint(nil, size), 0, 'x') }
	xerial := func(length int, block []byte) []byte {
		return forgeBatch(t, batch.Snappy, 1, append(be.AppendUint32([]byte(xerialHeader), uint32(length)), block...))
	}
	zstd := func(header, start []byte, zeros int) []byte {
		return forgeBatch(t, batch.Zstd, 1, zstdFrame(header, start, zeros))
	}

	store := sampleStore(t)
	for _, c := range []struct {
		name    string
		file    []byte
		padTo   int64
		refusal string
	}{
		{"gzip bomb", bomb(batch.Gzip, 0, 0), 0, tooLarge},
		{"snappy bomb", bomb(batch.Snappy, len(xerialHeader), 0), 0, tooLarge},
		{"snappy bomb in one block", forgeBatch(t, batch.Snappy, 1, snappyRun(overCap)), 0, tooLarge},
		{"lz4 bomb", bomb(batch.LZ4, 7, 4), 0, tooLarge},
		{"zstd bomb", zstd(zstdWindow(21), nil, overCap), 0, tooLarge},
		{"zstd bomb in the largest window", zstd(zstdWindow(27), nil, overCap), 0, tooLarge},
		{"zstd window of 1 GiB", zstd(zstdWindow(30), record, 0), 0, tooLarge},
		{"zstd window of 2 TiB", zstd(zstdWindow(41), record, 0), 0, tooLarge},
		{"zstd content size as window", zstd(binary.LittleEndian.AppendUint64([]byte{0xe0}, 1<<30), record, 0), 0, tooLarge},
		{"zstd content size too high", zstd(binary.LittleEndian.AppendUint64([]byte{0xc0, 11 << 3}, 1<<30), record, 0), 0, "decompress"},
		{"zstd content size too low", zstd(binary.LittleEndian.AppendUint64([]byte{0xc0, 11 << 3}, 1<<20), nil, overCap), 0, "decompress"},
		{"snappy length", forgeBatch(t, batch.Snappy, 1, snappyClaim(math.MaxUint32)), 0, "decompress"},
		{"snappy length in a frame", xerial(len(snappyClaim(1<<30)), snappyClaim(1<<30)), 0, "decompress"},
		{"snappy frame length", xerial(math.MaxInt32, s2.EncodeSnappy(nil, record)), 0, "decompress"},
		{"batch length past the file", withLength(math.MaxInt32), 0, "the file ends before"},
		{"batch length negative", withLength(math.MaxUint32 - 99), 0, "length is wrong"},
		{"batch length within the file", withLength(memoryCap + 1<<20), memoryCap + 2<<20, "checksum does not match"},
		{"record count", forgeBatch(t, batch.Uncompressed, math.MaxInt32, record), 0, malformed},
		{"record length", forgeBatch(t, batch.Uncompressed, 1, binary.AppendVarint(nil, 1<<40)), 0, malformed},
		{"header count", forgeBatch(t, batch.Uncompressed, 1, withHeaders(math.MaxInt32, 0)), 0, malformed},
		{"header bomb", zstd(zstdWindow(21), withHeaders(16<<20, 32<<20), 32<<20), 0, "headers, over the limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			name := partitionFile(segment.Name(0, segment.Log))
			// Recovery would cut off a batch with a false length, so that goes
			// before a recovery point. Others go where no seal limits them.
			files := storeFiles{}
			if batch.Batch(c.file).Check() != nil {
				files = maps.Clone(store.files)
			}
			files[name] = c.file
			dir := files.write(t)
			if c.padTo > 0 {
				noError(t, os.Truncate(filepath.Join(dir, name), c.padTo))
			}
			for _, job := range []string{jobRead, jobWritable} {
				out, err := runCapped(t, job, dir)
				if err != nil || !strings.Contains(out, "refused:") || !strings.Contains(out, c.refusal) {
					t.Fatalf("%s: %v, want %q in:\n%s", job, err, c.refusal, out)
				}
			}
		})
	}
}

func TestLargestBatchReadsUnderCap(t *testing.T) {
	if testing.Short() {
		t.Skip("left to the full run")
	}
	const size = batch.MaxSize - 100
	value := make([]byte, size)
	wantRead := func(t *testing.T, dir string) {
		if out, err := runCapped(t, jobRead, dir); err != nil || !strings.Contains(out, fmt.Sprintf("read %d zeros\n", size)) {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	for _, codec := range compressors {
		t.Run(codec.String(), func(t *testing.T) {
			// A 32-bit process has no room for the last codec's copy as well.
			defer runtime.GC()
			dir := t.TempDir()
			noError(t, withStore(t, dir, false, func(s *log.Store) {
				topic, err := s.EnsureTopic(sampleTopic, log.Config{Compression: codec, MaxAppendBytes: batch.MaxSize})
				noError(t, err)
				_, err = topic.Append(log.Record{Value: value})
				noError(t, err)
			}))
			wantRead(t, dir)
		})
	}
	t.Run("zstd in the largest window", func(t *testing.T) {
		body := binary.AppendVarint([]byte{0, 0, 0, 1}, size)
		start := append(binary.AppendVarint(nil, int64(len(body))+size+1), body...)
		file := forgeBatch(t, batch.Zstd, 1, zstdFrame(zstdWindow(27), start, size+1))
		wantRead(t, storeFiles{partitionFile(segment.Name(0, segment.Log)): file}.write(t))
	})
}

// zstdWindow is the header of a frame with a window of 1<<bits and no content size.
func zstdWindow(bits byte) []byte { return []byte{0, (bits - 10) << 3} }

// zstdFrame holds start and then a run of zeros.
func zstdFrame(header, start []byte, zeros int) []byte {
	const raw, repeat, last, maxBlock = 0, 2, 1, 128 << 10
	frame := append([]byte("\x28\xb5\x2f\xfd"), header...)
	block := func(kind, size int, content ...byte) {
		frame = append(append(frame, byte(size<<3|kind), byte(size>>5), byte(size>>13)), content...)
	}
	block(raw, len(start), start...)
	for ; zeros > 0; zeros -= maxBlock {
		block(repeat, min(zeros, maxBlock), 0)
	}
	block(raw|last, 0)
	return frame
}

// snappyRun is a bare block of one zero and about size copies of it.
func snappyRun(size int) []byte {
	copies := bytes.Repeat([]byte{63<<2 | 2, 1, 0}, size/64)
	return slices.Concat(binary.AppendUvarint(nil, uint64(1+size/64*64)), []byte{0, 0}, copies)
}

// runCapped does a job in a child process, and returns what that printed.
func runCapped(t *testing.T, job, dir string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	noError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// With cgo, each thread reserves a stack as large as the stack limit was at
	// exec, as a rule 8 MiB. The cap counts that although it is never touched, and
	// the busier the machine, the more threads the runtime starts.
	child := exec.CommandContext(ctx, "sh", "-c", `ulimit -s 512 && exec "$0" "$@"`, self, "-test.run=^TestCappedChild$")
	child.Env = append(os.Environ(), cappedJobVariable+"="+job, cappedStoreVariable+"="+dir, "GOMAXPROCS=2")
	out, err := child.CombinedOutput()
	if err == nil && child.ProcessState.UserTime() > maxCPU {
		err = fmt.Errorf("the child took %v", child.ProcessState.UserTime())
	}
	return string(out), err
}

// TestCappedChild is the other side of runCapped.
func TestCappedChild(t *testing.T) {
	job := os.Getenv(cappedJobVariable)
	if job == "" {
		t.Skip("runs only as a child process")
	}
	noError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}))
	switch job {
	case jobOverspend:
		runtime.KeepAlive(make([]byte, overCap))
	case jobServe:
		serveCrowd(t, os.Getenv(cappedStoreVariable))
	default:
		noError(t, withPartition(t, os.Getenv(cappedStoreVariable), job == jobRead, func(p *log.Partition) {
			zeros := 0
			for r, err := range p.Records(log.Oldest) {
				if errors.Is(err, log.ErrCorrupt) {
					fmt.Println("refused:", err)
					return
				}
				noError(t, err)
				zeros += bytes.Count(r.Value, []byte{0})
			}
			fmt.Printf("read %d zeros\n", zeros)
		}))
	}

	// Go maps its heap over space that it has reserved, and Linux then lets the
	// step that crosses the limit pass. The heap is never unmapped, so such a
	// step still shows here.
	status, err := os.ReadFile("/proc/self/status")
	noError(t, err)
	_, rest, _ := strings.Cut(string(status), "VmData:")
	kibibytes, err := strconv.Atoi(strings.Fields(rest)[0])
	noError(t, err)
	if kibibytes > memoryCap>>10 {
		t.Fatalf("took %d MiB of memory", kibibytes>>10)
	}
}
