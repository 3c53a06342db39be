//go:build !race

package fuzz

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment/batch"
)

func TestServerStaysUnderCap(t *testing.T) {
	t.Parallel()
	if out, err := runCapped(t, jobServe, t.TempDir()); err != nil || !strings.Contains(out, "served") {
		t.Fatalf("%v\n%s", err, out)
	}
}

// serveCrowd has a crowd ask a server for several times the cap, all at once, in each way that a request can.
func serveCrowd(t *testing.T, dir string) {
	const crowd, requestBytes, otherBytes = 100, 16 << 20, 250 << 10
	s, err := log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
	noError(t, err)
	defer s.Close()
	topic, err := s.CreateTopic(sampleTopic, log.Config{Sync: log.SyncManual})
	noError(t, err)
	_, err = topic.Append(log.Record{Value: make([]byte, 10<<20)})
	noError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, s, l, server.Options{MaxBufferedBytes: 4 * requestBytes}) }()

	// ask reads only the size of the response, and leaves the connection open.
	ask := func(frame []byte) error {
		socket, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = socket.Close() })
		_, _ = socket.Write(frame) // the server may hang up first
		_, err = io.ReadFull(socket, make([]byte, 4))
		return err
	}
	falseCount := append(requestFrame(&kmsg.ProduceRequest{Version: 7}), make([]byte, requestBytes/2)...)
	be.PutUint32(falseCount, uint32(len(falseCount)-4))
	be.PutUint32(falseCount[len(falseCount)-requestBytes/2-4:], requestBytes/16)
	zstd := func(windowBits byte) []byte {
		return produceFrame(forgeBatch(t, batch.Zstd, math.MaxInt32, zstdFrame(zstdWindow(windowBits), nil, overCap)))
	}
	for _, c := range []struct {
		frame []byte
		count int
	}{
		{produceFrame(make([]byte, requestBytes-100)), crowd / 2},
		{falseCount, crowd / 5},
		{zstd(27), crowd / 10},
		{zstd(20), crowd / 10},
		{requestFrame(&kmsg.FetchRequest{Version: 12, Topics: make([]kmsg.FetchRequestTopic, otherBytes/3)}), crowd / 2},
		{requestFrame(&kmsg.FetchRequest{Version: 12, MaxBytes: 1, Topics: []kmsg.FetchRequestTopic{
			{Topic: sampleTopic, Partitions: make([]kmsg.FetchRequestTopicPartition, 1)},
		}}), crowd},
	} {
		var asking sync.WaitGroup
		for range c.count {
			asking.Go(func() { _ = ask(c.frame) }) // a refusal is as good as an answer
		}
		asking.Wait()
	}
	noError(t, ask(produceFrame(encodeBatch(t, batch.Zstd, 0, sampleRecords()...))))
	if _, end := topic.Partitions()[0].Bounds(); end == 1+int64(len(sampleRecords())) {
		fmt.Println("served")
	}
	stop()
	noError(t, <-served)
}
