package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// recordOfSize returns a record that makes an uncompressed batch of just that
// size, which is at least 100.
func recordOfSize(t testing.TB, size int) log.Record {
	t.Helper()
	varint := func(n int) (bytes int) {
		for bytes, n = 1, n>>6; n > 0; n >>= 7 {
			bytes++
		}
		return bytes
	}
	// Where the value's length prefix grows by a byte, the key takes up the slack.
	for key := range 2 {
		for n := size - batch.HeaderSize - 20; n < size; n++ {
			if body := 5 + key + varint(n) + n; batch.HeaderSize+varint(body)+body == size {
				return log.Record{Key: make([]byte, key), Value: make([]byte, n), Time: time.UnixMilli(1)}
			}
		}
	}
	t.Fatalf("no record makes a batch of %d bytes", size)
	return log.Record{}
}

// Under synctest a missed wake-up is a deadlock, or else takes time.
func TestFollowersInLockStepSeeEachRecordOnceAcrossRolls(t *testing.T) {
	t.Parallel()
	for _, path := range writePaths {
		t.Run(path.String(), func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			opts, size, stride := path.options(t, dir), 2000, 400
			if path.mapped {
				size, stride = 600_000, 7000
			}
			spyOn(t, dir, nil)
			synctest.Test(t, func(t *testing.T) {
				s := openStore(t, dir, opts)
				topic, err := s.EnsureTopic("t", log.Config{Sync: path.mode, SegmentBytes: int64(size)})
				check(t, err)
				p := topic.Partitions()[0]
				reader, beside := reopen(t, dir, log.Options{ReadOnly: true})
				follow := func(r *log.Reader) <-chan log.Record {
					got := make(chan log.Record, 1)
					go func() {
						defer close(got)
						for rec, err := range r.Follow(t.Context()) {
							if err == nil {
								got <- rec
							} else if !errors.Is(err, log.ErrClosed) && t.Context().Err() == nil {
								t.Error(err)
							}
						}
					}()
					return got
				}
				plain, durable := follow(p.NewReader(0, log.ReadOptions{})), follow(p.NewReader(0, log.ReadOptions{DurableOnly: true}))
				polling := follow(beside.NewReader(0, log.ReadOptions{}))

				sizes, mapped := []int{0}, false
				room := func() int { return size - sizes[len(sizes)-1] }
				step := func(n int) {
					if rng.IntN(2) == 0 {
						synctest.Wait() // otherwise the append races the followers' going to sleep
					}
					if n > room() && room() < size {
						sizes = append(sizes, 0)
					}
					sizes[len(sizes)-1] += n
					began := time.Now()
					want := appendAll(t, p, recordOfSize(t, n))
					wantRecords(t, []log.Record{<-plain}, want)
					check(t, p.Sync())
					wantRecords(t, []log.Record{<-durable}, want)
					if waited := time.Since(began); waited > 0 {
						t.Fatalf("offset %d came after %v", want[0].Offset, waited)
					}
					wantRecords(t, []log.Record{<-polling}, want)
				}
				for _, over := range []int{-1, 0, 1, 0, -1, 1, size} {
					if room() < 200 {
						step(200)
					}
					for room() > stride+200 {
						step(stride)
					}
					mapped = mapped || path.mapped && isMapped(t, dir)
					step(room() + over)
				}
				step(200)

				check(t, errors.Join(s.Close(), reader.Close()))
				for _, got := range []<-chan log.Record{plain, durable, polling} {
					if rec, more := <-got; more {
						t.Errorf("offset %d came again", rec.Offset)
					}
				}
				var got []int
				for _, name := range partitionFiles(t, dir, ".log") {
					info, err := os.Stat(name)
					check(t, err)
					got = append(got, int(info.Size()))
				}
				if !slices.Equal(got, sizes) || mapped != path.mapped {
					t.Fatalf("the segments have %v bytes, want %v; mapped is %t", got, sizes, mapped)
				}
			})
		})
	}
}

func TestOffsetAtAgreesWithAScanWhateverTheTimes(t *testing.T) {
	t.Parallel()
	sweep(t)
	const now, month, count = 1_700_000_000_000, 30 * 24 * 3600 * 1000, 96 // few enough for wantLookups to try each
	rng := seeded.Rand(t)
	for name, millis := range map[string]func(i int64) int64{
		"equal":        func(int64) int64 { return now },
		"in runs":      func(i int64) int64 { return now + i/11 },
		"backwards":    func(i int64) int64 { return now - i },
		"sawtooth":     func(i int64) int64 { return now + i%7*100 + i/7 },
		"months apart": func(i int64) int64 { return now + i*month },
		"months back":  func(i int64) int64 { return now - i*month },
		"scattered":    func(int64) int64 { return now + (rng.Int64N(40)-20)*month },
		"one outlier":  func(i int64) int64 { return now + i + 2400*month*(1-min(max(i-40, 40-i), 1)) },
		"from 1970":    func(i int64) int64 { return i / 3 },
		"mostly none":  func(i int64) int64 { return max(-1, (now+i)*(1-i%9)) },
	} {
		for _, perBatch := range []int{1, 6, count} {
			times := make([]log.Record, count)
			for i := range times {
				times[i].Time = log.NoTime
				if ms := millis(int64(i)); ms >= 0 {
					times[i].Time = time.UnixMilli(ms)
				}
			}
			cfg := log.Config{SegmentBytes: 800, IndexInterval: 1 + rng.IntN(200), Compression: allCodecs[rng.IntN(len(allCodecs))]}
			t.Run(fmt.Sprint(name, " in batches of ", perBatch), func(t *testing.T) {
				dir := t.TempDir()
				spyOn(t, dir, nil)
				s, p := create(t, dir, cfg)
				var want []log.Record
				for recs := range slices.Chunk(times, perBatch) {
					want = append(want, appendAll(t, p, recs...)...)
				}
				wantLookups(t, p, want)
				check(t, s.Close())
				for _, readOnly := range []bool{true, false} {
					_, p = reopen(t, dir, log.Options{ReadOnly: readOnly})
					wantLookups(t, p, want)
				}
			})
		}
	}
}

func TestRecordsFromEveryReadOutliveTheirFilesAndTheStore(t *testing.T) {
	t.Parallel()
	for _, codec := range allCodecs {
		for _, readOnly := range []bool{true, false} {
			rng, dir := seeded.Rand(t), t.TempDir()
			spyOn(t, dir, nil)
			writer, p := create(t, dir, log.Config{Sync: log.SyncManual, Compression: codec, SegmentBytes: 10_000})
			want, s := fill(t, p, rng, 40), writer
			if readOnly {
				s, p = reopen(t, dir, log.Options{ReadOnly: true, MaxOpenSegments: 1})
			}
			forward, err := drain(p.Records(0))
			check(t, err)
			backward, err := drain(p.Backward(log.Newest, log.ReadOptions{}))
			check(t, err)
			slices.Reverse(backward)
			var followed, fetched, singly []log.Record
			for rec, err := range p.Follow(t.Context(), 0) {
				check(t, err)
				followed = append(followed, rec)
				if len(followed) == len(want) {
					break
				}
			}
			for r := p.NewReader(0, log.ReadOptions{MaxBytes: 500, DropBehind: true}); len(fetched) < len(want); {
				recs, err := r.Fetch(t.Context())
				check(t, err)
				fetched = append(fetched, recs...)
			}
			for _, w := range want {
				rec, err := p.Get(w.Offset)
				check(t, err)
				singly = append(singly, rec)
			}

			// Whatever memory they might share is overwritten or unmapped: the
			// files' pages, and the buffers that the next store borrows.
			for _, name := range partitionFiles(t, dir, ".log") {
				f, err := os.OpenFile(name, os.O_WRONLY, 0)
				check(t, err)
				check(t, errors.Join(errOf(f.Write(bytes.Repeat([]byte("!"), 10_000))), f.Close()))
			}
			if readOnly {
				check(t, s.Close())
			}
			check(t, errors.Join(writer.DeleteTopic("t"), writer.Close()))
			_, p = create(t, dir, log.Config{Sync: log.SyncManual, Compression: codec})
			wantLookups(t, p, fill(t, p, rng, 10))
			for _, got := range [][]log.Record{forward, backward, followed, fetched, singly} {
				wantRecords(t, got, want)
			}
		}
	}
}

// within fails the test if work hangs. The limit plays no part in a test that passes.
func within(t *testing.T, what string, work func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		check(t, err)
	case <-time.After(30 * time.Second):
		t.Fatalf("%s is held up", what)
	}
}

// A cold read can hold up others in two ways: as a page fault, which keeps its
// processor from every other goroutine, or by a lock. So log bytes must come by
// system call, and here eight such calls last for as long as the test likes.
func TestColdReadersHoldUpNobody(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for name, segmentBytes := range map[string]int64{"old segments": 6000, "the active segment": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			var cold atomic.Int64 // how many more reads are to stall
			stalled, warm := make(chan struct{}, 8), make(chan struct{})
			spyOn(t, dir, func(c fileCall) error {
				switch {
				case !strings.HasSuffix(c.path, ".log"):
				case c.op == "map" && c.mode == vfs.Read:
					t.Errorf("%s is mapped for reading", c.path)
				case c.op == "read" && cold.Add(-1) >= 0:
					stalled <- struct{}{}
					<-warm
				}
				return nil
			})
			cfg := log.Config{SegmentBytes: segmentBytes, IndexInterval: 400}
			s, p := create(t, dir, cfg)
			want := fill(t, p, rng, 60)
			check(t, s.Close())
			s, p = reopen(t, dir, log.Options{MaxOpenSegments: 2})
			want = append(want, fill(t, p, rng, 1)...)

			var readers sync.WaitGroup
			defer readers.Wait()
			defer close(warm)
			calls := readCalls(t.Context(), p)
			cold.Store(int64(len(calls)))
			for name, call := range calls {
				readers.Go(func() {
					if err := call(); err != nil {
						t.Errorf("%s: %v", name, err)
					}
				})
				within(t, name+"'s way to the disk", func() error { <-stalled; return nil })
			}
			within(t, "the heartbeat", func() error {
				for beat := range int64(100) { // enough to roll
					offset, err := p.Append(log.Record{Value: make([]byte, segmentBytes/40)})
					if err != nil || offset != int64(len(want))+beat {
						return errors.Join(err, fmt.Errorf("beat %d got offset %d", beat, offset))
					}
					if err := errors.Join(p.Sync(), errOf(p.Get(offset)), errOf(p.Get(0)), errOf(s.EnsureTopic("t", cfg))); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

// slowSocket returns the two ends of a connection with small buffers.
func slowSocket(t *testing.T) (sender, receiver *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	receiver, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	t.Cleanup(func() { _ = receiver.Close() })
	sender, err = listener.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { _ = sender.Close() })
	check(t, errors.Join(sender.SetWriteBuffer(4096), receiver.SetReadBuffer(64<<10)))
	return sender, receiver
}

// decodeAll returns the records of batches that lie end to end.
func decodeAll(t *testing.T, data []byte) (recs []log.Record) {
	t.Helper()
	for len(data) > 0 {
		b := batch.Batch(data)
		if len(b) < batch.HeaderSize || b.Size() < batch.HeaderSize || b.Size() > int64(len(b)) {
			t.Fatalf("%d bytes after record %d are no batch", len(b), len(recs))
		}
		b, data = b[:b.Size()], data[b.Size():]
		var d batch.Decoder
		for check(t, errors.Join(b.Check(), d.Reset(b))); d.More(); {
			recs = append(recs, log.Record{})
			check(t, d.Next(&recs[len(recs)-1]))
		}
	}
	return recs
}

func TestASlowSocketGetsWhatTheOrdinaryReadPathGives(t *testing.T) {
	t.Parallel()
	for _, readOnly := range []bool{true, false} {
		rng, dir, acked := seeded.Rand(t), t.TempDir(), ledger{}
		s := openStore(t, dir, log.Options{MaxOpenSegments: 1})
		topic, err := s.EnsureTopic("t", log.Config{Sync: log.SyncManual, SegmentBytes: 300_000})
		check(t, err)
		writer := topic.Partitions()[0]
		for range 400 {
			check(t, acked.add(writer, rng))
		}
		p := writer
		if readOnly {
			s, p = reopen(t, dir, log.Options{ReadOnly: true, MaxOpenSegments: 1})
		}
		_, end := p.Bounds()
		send := func(sender *net.TCPConn, most int64) <-chan error {
			sent := make(chan error, 1)
			go func() {
				var err error
				for next := int64(0); next < end && err == nil; {
					next, err = p.CopyTo(sender, next, most)
				}
				sent <- errors.Join(err, sender.Close())
			}()
			return sent
		}

		// Between sips the log grows, and other reads take the sender's file from it.
		var received bytes.Buffer
		for _, most := range []int64{1 + rng.Int64N(50_000), 1 << 30} {
			sender, receiver := slowSocket(t)
			sent := send(sender, most)
			for received.Reset(); err == nil; {
				_, err = io.CopyN(&received, receiver, 1+rng.Int64N(20_000))
				check(t, errors.Join(acked.add(writer, rng), errOf(p.Get(rng.Int64N(end)))))
			}
			wantErr(t, err, io.EOF)
			check(t, <-sent)
			var want []log.Record
			want, err = drain(p.Records(0))
			check(t, err)
			got := decodeAll(t, received.Bytes())
			wantRecords(t, got, want[:min(max(len(got), int(end)), len(want))])
		}

		// A receiver that has stopped holds up neither Close nor the truth.
		sender, receiver := slowSocket(t)
		sent := send(sender, 1<<30)
		var cutShort bytes.Buffer
		check(t, errOf(io.CopyN(&cutShort, receiver, 1000)))
		within(t, "Close", s.Close)
		check(t, errOf(io.Copy(&cutShort, receiver)))
		wantErr(t, <-sent, log.ErrClosed)
		if !bytes.HasPrefix(received.Bytes(), cutShort.Bytes()) {
			t.Fatal("what was sent before Close is not the start of the log")
		}
	}
}
