package fuzz

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment/batch"
)

// FuzzRequests sends a server any bytes, with or without a login due. It must not panic or hang,
// must send only whole responses, and must store nothing that cannot be read.
func FuzzRequests(f *testing.F) {
	for key := range kmsg.MaxKey + 1 {
		req := kmsg.RequestForKey(int16(key))
		if req == nil || key > int(kmsg.OffsetDelete) {
			continue
		}
		populate(reflect.ValueOf(req).Elem())
		// A version that is not offered ends the connection, so they go outward from one that is.
		var older, newer []byte
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			if version < 4 {
				older = append(requestFrame(req), older...)
			} else {
				newer = append(newer, requestFrame(req)...)
			}
		}
		f.Add(older, false)
		f.Add(newer, false)
	}
	fetch := &kmsg.FetchRequest{Version: 12, MaxWaitMillis: 500, MinBytes: 1 << 20, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
		{Topic: sampleTopic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1 << 20}}},
	}}
	login := slices.Concat(
		requestFrame(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}),
		requestFrame(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00user\x00password")}),
	)
	for _, codec := range append(slices.Clone(compressors), batch.Uncompressed) {
		frames := append(produceFrame(encodeBatch(f, codec, 0, sampleRecords()...)), requestFrame(fetch)...)
		f.Add(frames, false)
		f.Add(slices.Concat(login, frames), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, needsLogin bool) {
		synctest.Test(t, func(t *testing.T) { sendRequests(t, signProduced(data), needsLogin) }) // where waits take no time
	})
}

func sendRequests(t *testing.T, data []byte, needsLogin bool) {
	disk := logtest.NewDisk()
	defer disk.Close()
	var logged bytes.Buffer
	s, err := disk.Open(log.Options{Logger: slog.New(slog.DiscardHandler)})
	noError(t, err)
	_, err = s.CreateTopic(sampleTopic, log.Config{KeyIndex: true})
	noError(t, err)
	opts := server.Options{
		IdleTimeout: time.Minute, MaxBufferedBytes: 16 << 20, Logger: slog.New(slog.NewTextHandler(&logged, nil)),
	}
	if needsLogin {
		opts.Authenticate = func(context.Context, string, string) error { return nil }
	}

	l := newPipeListener()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := server.Serve(ctx, s, l, opts); err != nil {
			t.Error(err)
		}
	})
	socket := l.dial()
	noError(t, socket.SetReadDeadline(time.Now().Add(10*time.Minute)))
	running.Go(func() { _, _ = socket.Write(data) }) // the server may hang up first
	responses, _ := io.ReadAll(socket)               // a group may wait longer than that
	synctest.Wait()
	stop()
	running.Wait()

	if bytes.Contains(logged.Bytes(), []byte("panic: ")) && bytes.Contains(logged.Bytes(), []byte("runtime/debug.Stack")) {
		t.Fatal(logged.String())
	}
	for len(responses) > 0 {
		if len(responses) < 4 || int64(be.Uint32(responses)) > int64(len(responses)-4) {
			if logged.Len() == 0 {
				t.Fatal("a response is cut short, and no reason is logged")
			}
			break
		}
		responses = responses[4+be.Uint32(responses):]
	}
	for _, topic := range s.Topics() {
		for _, p := range topic.Partitions() {
			for _, err := range p.Records(log.Oldest) {
				noError(t, err)
			}
		}
	}
}

// signProduced mends the checksums of what look like batches, or the fuzzer would never get past them.
func signProduced(data []byte) []byte {
	data = slices.Clone(data)
	for at := range data {
		if b := batch.Batch(data[at:]); b.Plausible() && b.Size() <= int64(len(b)) {
			signBatch(b[:b.Size()])
		}
	}
	return data
}

func requestFrame(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)
}

func produceFrame(b batch.Batch) []byte {
	return requestFrame(&kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: sampleTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}},
	}})
}

// populate gives each list of a request one element, and each string the name of the topic.
func populate(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		v.SetString(sampleTopic)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			populate(v.Field(i))
		}
	}
}

// pipeListener accepts connections in memory.
type pipeListener struct {
	dialed chan net.Conn
	closed chan struct{}
}

func newPipeListener() pipeListener { return pipeListener{make(chan net.Conn), make(chan struct{})} }

func (l pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l.dialed <- far
	return near
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case socket := <-l.dialed:
		return socket, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
