package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

// request is one that has been read.
type request struct {
	api           api
	version       int16
	correlationID int32
	size          int
	client        *access.Client
	claim         *claim // nil before the client has logged in
	endTurn       func() // nil unless its response is built in a turn

	body     kmsg.Request // of a Produce, only its kind and version
	produced *produced    // nil unless it is a Produce
	named    []foundTopic // of a Metadata
}

// A request starts with its size, key, version, correlation id and the length of the client's id.
const sizeBytes, minHeaderBytes = 4, 10

// peekRequest returns the size and the key of the next request, and takes the size off the socket.
func (c *conn) peekRequest() (size int, key kmsg.Key, err error) {
	head, err := c.in.Peek(sizeBytes + 2)
	if err != nil {
		return 0, 0, ioError(err)
	}
	if head[0] == 0x16 && head[1] == 0x03 {
		return 0, 0, errors.New("the client speaks TLS, and this listener does not")
	}
	size, key = int(int32(binary.BigEndian.Uint32(head))), kmsg.Key(binary.BigEndian.Uint16(head[sizeBytes:]))
	if _, offered := c.apis[key]; !offered || size < minHeaderBytes {
		return 0, 0, fmt.Errorf("a request with key %d (%s) and %d bytes is not one that is offered", key, key.Name(), size)
	}
	_, err = c.in.Discard(sizeBytes)
	return size, key, err
}

// readRequest reads the next request once there is memory for it. It starts the appends of a Produce.
func (c *conn) readRequest(ctx context.Context) (r *request, err error) {
	size, key, err := c.peekRequest()
	if err != nil {
		return nil, err
	}
	limit, cost := c.maxDecodedBytes(), size*decodedWeight
	if key == kmsg.Produce {
		limit, cost = c.MaxRequestBytes, bufferBytes(size)
		c.others.Wait() // one of them may create the topic
	}
	if size > limit {
		return nil, fmt.Errorf("a %s request has %d bytes, over the limit of %d", key.Name(), size, limit)
	}
	memory, err := c.buffers.claim(ctx, cost, c.end)
	if err != nil {
		return nil, err
	}
	defer func() {
		if r == nil {
			memory.release()
		}
	}()
	if err := c.socket.SetReadDeadline(time.Now().Add(c.IdleTimeout)); err != nil {
		return nil, ioError(err)
	}
	if key == kmsg.Produce {
		return c.readProduce(ctx, size, memory)
	}
	return c.readDecoded(size, memory)
}

// readDecoded reads any request but Produce. Its buffer is not used again, since kmsg points into it.
func (c *conn) readDecoded(size int, memory *claim) (*request, error) {
	r, body, err := c.readFrame(make([]byte, size), memory)
	if err != nil || !r.api.offers(r.version) {
		return r, err
	}
	if err := r.body.ReadFrom(body); err != nil {
		return nil, r.malformed()
	}
	return r, nil
}

// readFrame fills frame, and parses its header. The only request that it lets through in a version
// that is not offered is ApiVersions, by which a client learns of those that are.
func (c *conn) readFrame(frame []byte, memory *claim) (r *request, body []byte, err error) {
	if _, err := io.ReadFull(c.in, frame); err != nil {
		return nil, nil, ioError(err)
	}
	in := fieldReader{Reader: kbin.Reader{Src: frame}}
	key := kmsg.Key(in.Int16())
	r = &request{api: c.apis[key], version: in.Int16(), correlationID: in.Int32(), size: len(frame), claim: memory, body: key.Request()}
	if !r.api.offers(r.version) && key != kmsg.ApiVersions {
		return nil, nil, fmt.Errorf("version %d of %s is not offered, only %d to %d", r.version, key.Name(), r.api.min, r.api.max)
	}
	r.body.SetVersion(r.version)
	if id := in.Span(max(int(in.Int16()), 0)); string(id) != c.client.ID {
		renamed := *c.client
		renamed.ID, c.client = string(id), &renamed
	}
	r.client = c.client
	in.flexible = r.body.IsFlexible() && r.api.offers(r.version)
	in.skipTags()
	if !in.Ok() {
		return nil, nil, r.malformed()
	}
	return r, in.Src, nil
}

// keep has the request's claim count that much memory, besides its header's.
func (r *request) keep(bytes int) { r.claim.resize(bytes + len(r.client.ID)) }

func (r *request) malformed() error {
	return fmt.Errorf("a %s request of version %d is malformed", r.api.key.Name(), r.version)
}

// fieldReader reads fields whose encoding depends on whether the version is a flexible one.
type fieldReader struct {
	kbin.Reader
	flexible bool
}

func (r *fieldReader) skipTags() {
	if r.flexible {
		kmsg.SkipTags(&r.Reader)
	}
}

func (r *fieldReader) arrayLen() int {
	if r.flexible {
		return max(int(r.CompactArrayLen()), 0)
	}
	return max(int(r.ArrayLen()), 0)
}

func (r *fieldReader) nullableString() *string {
	if r.flexible {
		return r.CompactNullableString()
	}
	return r.NullableString()
}

func (r *fieldReader) string() string {
	if r.flexible {
		return r.CompactString()
	}
	return r.String()
}

func (r *fieldReader) nullableBytes() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.NullableBytes()
}
