package clients

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// relay stands between clients and a server, to find the moment at which a crash does most harm.
type relay struct {
	listener net.Listener
	armed    atomic.Bool
	withheld chan struct{}
}

func newRelay(t *testing.T) *relay {
	r := &relay{listener: must(net.Listen("tcp", "127.0.0.1:0")), withheld: make(chan struct{})}
	t.Cleanup(func() { check(t, r.listener.Close()) })
	return r
}

// withholdAck returns once the server has answered a produce request, and its client never will hear of that.
func (r *relay) withholdAck(t *testing.T) {
	t.Helper()
	r.armed.Store(true)
	select {
	case <-r.withheld:
	case <-patient(t).Done():
		t.Fatal("nothing was produced")
	}
}

func (r *relay) forwardTo(address string) {
	for {
		conn, err := r.listener.Accept()
		if err != nil {
			return
		}
		go r.forward(conn, address)
	}
}

func (r *relay) forward(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var produces sync.Map // by correlation id
	go func() {
		defer server.Close()
		copyFrames(server, client, func(request []byte) bool {
			if kmsg.Key(binary.BigEndian.Uint16(request)) == kmsg.Produce {
				produces.Store(string(request[4:8]), true)
			}
			return true
		})
	}()
	muted := false
	copyFrames(client, server, func(response []byte) bool {
		_, isAck := produces.LoadAndDelete(string(response[:4]))
		if isAck && r.armed.CompareAndSwap(true, false) {
			muted = true
			close(r.withheld)
		}
		return !muted
	})
}

// copyFrames passes on the requests or responses that pass accepts, until either side fails.
func copyFrames(dst io.Writer, src io.Reader, pass func(body []byte) bool) {
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(src, frame); err != nil {
			return
		}
		frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
		if _, err := io.ReadFull(src, frame[4:]); err != nil {
			return
		}
		if !pass(frame[4:]) {
			continue
		}
		if _, err := dst.Write(frame); err != nil {
			return
		}
	}
}
