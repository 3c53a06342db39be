package server

import (
	"encoding/binary"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// appendResponseHeader starts a response, with room for its size.
func (r *request) appendResponseHeader(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, 0), r.correlationID)
	if r.body.IsFlexible() && r.api.key != kmsg.ApiVersions { // which any client must be able to read
		dst = append(dst, 0) // no tags
	}
	return dst
}

// reply sends the response to r, in r's version.
func (c *conn) reply(r *request, resp kmsg.Response) error {
	resp.SetVersion(r.version)
	fillNulls(reflect.ValueOf(resp).Elem())
	return c.send(r, resp)
}

func (c *conn) send(r *request, resp kmsg.Response) error {
	buffer := getBuffer(0)
	defer putBuffer(buffer)
	frame := resp.AppendTo(r.appendResponseHeader(*buffer))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	if err := c.beginWrite(r, cap(frame)); err != nil {
		return err
	}
	_, err := c.socket.Write(frame)
	return ioError(err)
}

// beginWrite counts the memory that a response keeps while it is sent, and limits the time for that.
// Before a client has logged in, its responses are small, and under the deadline for logging in.
func (c *conn) beginWrite(r *request, memory int) error {
	if r.claim == nil {
		return nil
	}
	r.body, r.named = nil, nil // which the claim no longer counts
	r.keep(memory)
	if r.endTurn != nil {
		r.endTurn()
	}
	return ioError(c.socket.SetWriteDeadline(time.Now().Add(c.IdleTimeout)))
}

// fillNulls gives a struct an empty list for each that is nil. kmsg would send some of those as
// null, and Kafka's Java client throws at a null that it does not expect.
func fillNulls(v reflect.Value) {
	for i := range v.NumField() {
		switch field := v.Field(i); {
		case !field.CanSet():
		case field.Kind() == reflect.Struct:
			fillNulls(field)
		case field.Kind() != reflect.Slice:
		case field.IsNil():
			field.Set(reflect.MakeSlice(field.Type(), 0, 0))
		case field.Type().Elem().Kind() == reflect.Struct:
			for j := range field.Len() {
				fillNulls(field.Index(j))
			}
		}
	}
}
