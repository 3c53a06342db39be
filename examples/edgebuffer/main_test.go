package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxBytes = 2 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readings returns the lines with values from first up to next.
func readings(first, next int) io.Reader {
	var lines bytes.Buffer
	for i := first; i < next; i++ {
		fmt.Fprintf(&lines, "sensor-%d %01000d\n", i%3, i)
	}
	return &lines
}

// then is an empty input that calls a function when it is reached.
type then func()

func (f then) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestOutageAndRestart(t *testing.T) {
	for name, c := range map[string]struct {
		offline  int
		overflow bool
	}{"within the cap": {500, false}, "beyond the cap": {5000, true}} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cluster, err := kfake.NewCluster(kfake.SeedTopics(1, "readings"))
			check(t, err)
			defer cluster.Close()
			var down atomic.Bool
			cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
				cluster.KeepControl()
				return nil, errors.New("down"), down.Load()
			})
			var logged bytes.Buffer
			dir, brokers, logger := t.TempDir(), cluster.ListenAddrs(), slog.New(slog.NewTextHandler(&logged, nil))

			check(t, run(ctx, dir, maxBytes, brokers, readings(0, 100), logger))

			down.Store(true)
			interrupted, interrupt := context.WithCancel(ctx)
			check(t, run(interrupted, dir, maxBytes, brokers, io.MultiReader(readings(100, 100+c.offline), then(interrupt)), logger))
			if size := sizeOf(t, dir); size > maxBytes {
				t.Errorf("the buffer takes %d bytes", size)
			}

			total := 100 + c.offline + 10
			back := then(func() { down.Store(false) })
			check(t, run(ctx, dir, maxBytes, brokers, io.MultiReader(readings(100+c.offline, total), back), logger))

			lost := 0
			for _, m := range regexp.MustCompile(`lost=(\d+)`).FindAllStringSubmatch(logged.String(), -1) {
				n, err := strconv.Atoi(m[1])
				check(t, err)
				lost += n
			}
			if lost > 0 != c.overflow {
				t.Fatalf("%d readings were lost", lost)
			}
			client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics("readings"))
			check(t, err)
			defer client.Close()
			for want := 0; want < total; {
				fetches := client.PollFetches(ctx)
				check(t, fetches.Err())
				for _, r := range fetches.Records() {
					if want == 100 {
						want += lost
					}
					if got := fmt.Sprintf("%s %s", r.Key, r.Value); got != fmt.Sprintf("sensor-%d %01000d", want%3, want) {
						t.Fatalf("got %s %s, want reading %d", r.Key, strings.TrimLeft(string(r.Value), "0"), want)
					}
					want++
				}
			}
		})
	}
}

func sizeOf(t *testing.T, dir string) (size int64) {
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}
