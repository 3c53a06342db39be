package kafka_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
	"github.com/furrow/furrow/segment/batch"
)

// refuse has a cluster of one partition refuse each batch with a key. If blame is not nil,
// it turns the record's index into the one that the answer names.
func (r *rig) refuse(key string, code *kerr.Error, blame func(index int32) int32) {
	r.cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		req := request.(*kmsg.ProduceRequest)
		topic := req.Topics[0]
		before, _, found := bytes.Cut(topic.Partitions[0].Records[batch.HeaderSize:], []byte(key))
		if !found {
			return nil, nil, false
		}
		p := kmsg.NewProduceResponseTopicPartition()
		p.ErrorCode = code.Code
		if blame != nil {
			index := int32(bytes.Count(before, []byte("0/"))) // how each key begins
			p.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: blame(index), ErrorMessage: new("no good")}}
		}
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{p}}}
		return resp, nil, true
	})
}

func TestRefusedRecordIsNamedAndThoseBeforeItArrive(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code  *kerr.Error
		blame func(int32) int32
	}{
		"named":         {kerr.InvalidRecord, func(i int32) int32 { return i }},
		"named wrongly": {kerr.InvalidRecord, func(int32) int32 { return 1 << 20 }},
		"not named":     {kerr.InvalidTimestamp, nil},
		"old broker":    {kerr.CorruptMessage, nil},
	} {
		for _, offset := range []int{0, 37, 49} {
			t.Run(fmt.Sprint(name, "/", offset), func(t *testing.T) {
				r := newRig(t, log.Config{})
				r.fill(50, 10)
				r.refuse(fmt.Sprint("0/", offset), c.code, c.blame)
				wantError(t, r.forward(), c.code, fmt.Sprintf("t-0, offset %d: the cluster refuses the record", offset))
				same(t, r.arrived("t", 0), r.stored(0)[:offset])
				if r.committed(0) != int64(offset) {
					t.Fatalf("committed %d", r.committed(0))
				}
			})
		}
	}
}

func TestRefusedHandshakeStopsForwardAndRun(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which names loopback
	donor.Close()
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	untrusted := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &donor.TLS.Certificates[0], nil }
	for name, client := range map[string]*tls.Config{
		"no certificate":          {RootCAs: roots},
		"no certificate, TLS 1.2": {RootCAs: roots, MaxVersion: tls.VersionTLS12},
		"unknown authority":       {RootCAs: roots, GetClientCertificate: untrusted},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{}, kfake.TLS(&tls.Config{
				Certificates: donor.TLS.Certificates, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
			}))
			r.client = append(r.client, kgo.DialTLSConfig(client))
			wantError(t, r.forward(), nil, "remote error: tls")
			wantError(t, receive(t, r.consume(r.join(), consumer.Options{}, nil).done), nil, "remote error: tls")
		})
	}
}

func TestForwardGoesOnInAReplacedTopic(t *testing.T) {
	r := newRig(t, log.Config{})
	j, caughtUp := r.follow()
	r.fill(3, 1)
	caughtUp()
	r.replaceTopic()
	r.fill(2, 1)
	caughtUp()
	j.stop(t)
	r.awaitWarning("created again")
	same(t, r.arrived("t", 0), r.stored(0)[3:])
}

// A broker that has forgotten the producer would take a later batch before a failed one.
func TestOldRecordsGoOneBatchAtATime(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]time.Time{"old": time.Now().Add(-25 * time.Hour), "untimed": log.NoTime} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{})
			for range 4 {
				_, err := r.topic.Partitions()[0].Append(log.Record{Time: at, Value: make([]byte, 600_000)})
				check(t, err)
			}
			written, second := make(writes, 100), nth(2)
			r.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
				if !second(req) {
					return nil, nil, false
				}
				r.cluster.SleepControl(lasting(200 * time.Millisecond))
				if len(written) > 2 {
					t.Errorf("%d batches were written, with one acknowledged", len(written))
				}
				return nil, errors.New("hang up"), true
			})
			opts := r.options()
			opts.Client = append(opts.Client, kgo.WithHooks(written))
			check(t, receive(t, r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) }).done))
			r.awaitWarning("twice")
			r.mirrored()
		})
	}
}
