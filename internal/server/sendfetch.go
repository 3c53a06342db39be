package server

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment/batch"
)

// gatherBytes is the size of the buffer in which the small pieces of a response are gathered.
// For an extent of under half that, sendfile would cost more than it saves.
const gatherBytes = 64 << 10

// fetchResponse is an encoded response, but for its records, which stay in the files. kmsg would need them in memory.
type fetchResponse struct {
	fields   []byte
	flexible bool
	records  []placed
}

// placed is records that go after the first so many bytes of a response's fields.
type placed struct {
	at int
	*view.Selection
}

func (c *conn) sendFetch(r *request, f *fetch) error {
	const extentBytes = 64
	buffer := getBuffer(0)
	defer putBuffer(buffer)
	resp := fetchResponse{fields: r.appendResponseHeader(*buffer), flexible: f.IsFlexible()}
	resp.encode(f)
	size, memory := int64(len(resp.fields)-sizeBytes), cap(resp.fields)+2*gatherBytes+len(f.parts)*2*resultBytes
	for _, records := range resp.records {
		size, memory = size+records.Bytes, memory+len(records.Extents)*extentBytes
	}
	binary.BigEndian.PutUint32(resp.fields, uint32(size))
	if err := c.beginWrite(r, memory); err != nil {
		return err
	}
	return resp.writeTo(c.socket)
}

func (e *fetchResponse) encode(f *fetch) {
	e.fields = kbin.AppendInt32(e.fields, 0) // the throttle, for which clients would wait a second time
	if f.Version >= 7 {
		e.fields = kbin.AppendInt32(kbin.AppendInt16(e.fields, f.errorCode), 0) // no session
	}
	e.length(len(f.Topics))
	parts := f.parts
	for _, topic := range f.Topics {
		if e.flexible {
			e.fields = kbin.AppendCompactString(e.fields, topic.Topic)
		} else {
			e.fields = kbin.AppendString(e.fields, topic.Topic)
		}
		e.length(len(topic.Partitions))
		for i := range topic.Partitions {
			e.encodePart(f, &parts[i], &topic.Partitions[i])
		}
		parts = parts[len(topic.Partitions):]
		e.noTags()
	}
	e.noTags()
}

func (e *fetchResponse) encodePart(f *fetch, part *fetchPart, asked *kmsg.FetchRequestTopicPartition) {
	start, end := part.Start, f.end(part, asked.FetchOffset)
	if part.errorCode != 0 {
		start, end = -1, -1
	}
	e.fields = kbin.AppendInt16(kbin.AppendInt32(e.fields, asked.Partition), part.errorCode)
	e.fields = kbin.AppendInt64(kbin.AppendInt64(e.fields, end), end) // the high watermark, and the last stable offset
	if f.Version >= 5 {
		e.fields = kbin.AppendInt64(e.fields, start)
	}
	e.length(0) // aborted transactions, whose records are never sent
	if f.Version >= 11 {
		e.fields = kbin.AppendInt32(e.fields, -1) // no preferred replica
	}
	var marker batch.Batch
	if f.needsMarker(part) {
		// Not an empty batch, which librdkafka takes for one that was too large to fetch.
		marker = batch.Encoding{LeaderEpoch: part.Epoch}.AppendMarker(nil, 0, batch.Producer{ID: txn.FirstID}, batch.Commit)
		marker.SetBaseOffset(part.Next - 1)
	}
	e.length(int(part.Bytes) + len(marker))
	if part.Bytes > 0 {
		e.records = append(e.records, placed{len(e.fields), &part.Selection})
	}
	e.fields = append(e.fields, marker...)
	e.noTags()
}

// length encodes that of an array, or of bytes.
func (e *fetchResponse) length(n int) {
	if e.flexible {
		e.fields = kbin.AppendCompactArrayLen(e.fields, n)
	} else {
		e.fields = kbin.AppendArrayLen(e.fields, n)
	}
}

func (e *fetchResponse) noTags() {
	if e.flexible {
		e.fields = append(e.fields, 0)
	}
}

// writeTo fails if records are removed before their turn. The response cannot be completed then,
// so the connection ends, and the client asks again.
func (e *fetchResponse) writeTo(socket net.Conn) error {
	buffer := getBuffer(gatherBytes)
	defer putBuffer(buffer)
	out, sent := gatherer{socket: socket, pending: (*buffer)[:0]}, 0
	for _, records := range e.records {
		out.write(e.fields[sent:records.at])
		sent = records.at
		for _, extent := range records.Extents {
			out.writeExtent(extent)
		}
	}
	out.write(e.fields[sent:])
	out.flush()
	return out.err
}

// gatherer joins small writes. After an error it does nothing.
type gatherer struct {
	socket  net.Conn
	pending []byte
	err     error
}

func (g *gatherer) write(p []byte) {
	for len(p) > 0 && g.err == nil {
		n := min(len(p), cap(g.pending)-len(g.pending))
		g.pending, p = append(g.pending, p[:n]...), p[n:]
		if len(p) > 0 {
			g.flush()
		}
	}
}

func (g *gatherer) writeExtent(e view.Extent) {
	large := e.Length >= gatherBytes/2
	if large || int(e.Length) > cap(g.pending)-len(g.pending) {
		g.flush()
	}
	if g.err != nil {
		return
	}
	var err error
	if large {
		err = e.CopyTo(g.socket)
	} else {
		g.pending, err = e.AppendTo(g.pending)
	}
	if err != nil {
		g.err = fmt.Errorf("send records: %w", ioError(err))
	}
}

func (g *gatherer) flush() {
	if len(g.pending) > 0 && g.err == nil {
		_, err := g.socket.Write(g.pending)
		g.err = ioError(err)
	}
	g.pending = g.pending[:0]
}
