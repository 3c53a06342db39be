package kafka_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

var produce = []kmsg.Key{kmsg.Produce}

// limit gives the cluster's topic a message limit of 20,000 bytes.
func (r *rig) limit() *rig {
	check(r, r.cluster.DeleteTopic("t"))
	check(r, r.cluster.CreateTopic("t", int32(len(r.topic.Partitions())), map[string]string{"max.message.bytes": "20000"}))
	return r
}

// nth matches the requests with those numbers, from 1.
func nth(numbers ...int) func(kmsg.Request) bool {
	var last kmsg.Request
	n := 0
	return func(req kmsg.Request) bool {
		if req != last { // kfake asks about the topic and then about the partition
			last, n = req, n+1
		}
		return slices.Contains(numbers, n)
	}
}

func TestForwardSplitsToTheBrokersLimit(t *testing.T) {
	t.Parallel()
	for name, secret := range map[string]bool{"told": false, "not told": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{}).limit()
			if secret {
				r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			r.fill(3000, 1000)
			r.fill(2, 19_900)
			check(t, r.forward())
			r.mirrored()
		})
	}
}

func TestForwardStopsAtARecordThatIsTooLarge(t *testing.T) {
	r := newRig(t, log.Config{}).limit()
	r.fill(100, 1000)
	want := r.stored(0)
	r.fill(1, 30_000)
	r.fill(100, 1000)
	for range 2 {
		wantError(t, r.forward(), log.ErrTooLarge, "t-0, offset 100", "30077 bytes", "limit of 20000")
		same(t, r.arrived("t", 0), want)
		if r.committed(0) != 100 {
			t.Fatalf("committed %d", r.committed(0))
		}
	}
}

func TestForwardSendsALargeRecordThatTheBrokerTakes(t *testing.T) {
	r := newRig(t, log.Config{}, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "4000000"}))
	r.fill(2, 2<<20)
	opts := r.options()
	opts.Client = append(opts.Client, kgo.BrokerMaxWriteBytes(1<<20))
	wantError(t, kafka.Forward(patience(t), r.store, opts), log.ErrTooLarge, "BrokerMaxWriteBytes")
	check(t, r.forward())
	r.mirrored()
}

// writes signals each produce request that a client has written.
type writes chan struct{}

func (w writes) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.Produce {
		w <- struct{}{}
	}
}

func TestForwardKeepsFiveBatchesInFlight(t *testing.T) {
	r := newRig(t, log.Config{})
	r.fill(8, 600_000)
	second, answer := nth(2), make(chan struct{})
	r.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if second(req) {
			r.cluster.SleepControl(func() { <-answer })
		}
		return nil, nil, false
	})
	written := make(writes, 100)
	opts := r.options()
	opts.Client = append(opts.Client, kgo.WithHooks(written))
	j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) })
	for range 1 + 5 {
		receive(t, written)
	}
	if len(written) > 0 || r.committed(0) > 1 {
		t.Errorf("with one batch acknowledged, %d were written and %d committed", 6+len(written), r.committed(0))
	}
	close(answer)
	check(t, receive(t, j.done))
	r.mirrored()
}

func TestForwardRidesOutBrokerErrors(t *testing.T) {
	t.Parallel()
	for _, code := range []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.NotEnoughReplicas, kerr.KafkaStorageError, kerr.UnknownServerError, kerr.CorruptMessage,
		kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber,
		kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, // these two store the batch
	} {
		t.Run(code.Message, func(t *testing.T) {
			r := newRig(t, log.Config{})
			r.fill(6, 600_000)
			fault := r.cluster.Fault(kfake.Fault{Keys: produce, Err: code, Count: -1, When: nth(1, 4)})
			check(t, r.forward())
			r.mirrored()
			r.awaitWarning(code.Message)
			if fault.Hits() != 2 {
				t.Fatalf("%d faults", fault.Hits())
			}
		})
	}
}

func TestForwardSurvivesHangUpsAndElections(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 4}).limit()
	r.fill(300, 1000)
	cancelRequests := nth(9, 30, 31, 60)
	r.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		return nil, errors.New("hang up"), cancelRequests(req)
	})
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.CoordinatorLoadInProgress, Count: 2})
	j, caughtUp := r.follow()
	for range 3 {
		r.fill(100, 1000)
		r.cluster.ShufflePartitionLeaders()
		caughtUp()
	}
	j.stop(t)
	r.mirrored()
}

func TestNothingOvertakesARefusedBatch(t *testing.T) {
	t.Parallel()
	for name, refused := range map[string]int{"first": 1, "later": 3} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{})
			r.fill(1, 1) // a log that is not new takes any sequence from an unknown producer
			check(t, r.forward())
			r.fill(8, 600_000)
			r.cluster.Fault(kfake.Fault{Keys: produce, Err: kerr.InvalidRecord, When: nth(refused)})
			wantError(t, r.forward(), kerr.InvalidRecord, fmt.Sprintf("t-0, offset %d", refused))
			same(t, r.arrived("t", 0), r.stored(0)[:refused])
			if r.committed(0) != int64(refused) {
				t.Fatalf("committed %d", r.committed(0))
			}
			check(t, r.forward())
			r.mirrored()
		})
	}
}

func TestForwardRidesOutARestart(t *testing.T) {
	r, restart := restartable(t, log.Config{Partitions: 3})
	j, caughtUp := r.follow()
	r.fill(10, 100)
	caughtUp()
	r.cluster.Close()
	r.fill(10, 100)
	r.awaitWarning("tried again")
	if r.committed(0) != 10 {
		t.Fatalf("committed %d in the outage", r.committed(0))
	}
	restart()
	caughtUp()
	j.stop(t)
	r.mirrored()
}

func TestForwardCanBeStoppedInAnOutage(t *testing.T) {
	t.Parallel()
	t.Run("away", func(t *testing.T) {
		r, _ := restartable(t, log.Config{})
		r.fill(1, 1)
		r.cluster.Close()
		j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, r.options()) })
		r.awaitWarning("tried again")
		j.cancel()
		wantError(t, receive(t, j.done), context.Canceled)
	})
	t.Run("silent", func(t *testing.T) {
		r := newRig(t, log.Config{})
		r.client = append(r.client, kgo.RequestTimeoutOverhead(10*time.Minute))
		asked := make(chan struct{})
		r.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
			close(asked)
			return nil, nil, true
		})
		r.fill(1, 1)
		j, _ := r.follow()
		receive(t, asked)
		j.stop(t)
		if r.committed(0) != 0 {
			t.Fatal("committed without an acknowledgement")
		}
	})
}

func TestStopDoesNotWaitForAGreeting(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"forward", "run"} {
		t.Run(call, func(t *testing.T) {
			r := newRig(t, log.Config{})
			r.client = append(r.client, kgo.RequestTimeoutOverhead(10*time.Minute))
			asked := make(chan struct{}, 100)
			r.cluster.ControlKey(int16(kmsg.ApiVersions), func(kmsg.Request) (kmsg.Response, error, bool) {
				r.cluster.KeepControl()
				asked <- struct{}{}
				return nil, nil, true
			})
			var j job
			if call == "run" {
				j = r.consume(r.join(), consumer.Options{}, nil).job
			} else {
				j, _ = r.follow()
			}
			receive(t, asked)
			j.stop(t)
		})
	}
}

func TestRefusalsStopForwardAndRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		user, pass string
		want       error
		mention    string
	}{
		"no credentials": {mention: "SASL"},
		"wrong password": {user: "admin", pass: "wrong", mention: "SASL"},
		"no permission":  {user: "guest", pass: "guest", want: kerr.TopicAuthorizationFailed},
	} {
		for _, call := range []string{"forward", "run"} {
			t.Run(name+"/"+call, func(t *testing.T) {
				r := newRig(t, log.Config{}, kfake.EnableSASL(), kfake.EnableACLs(),
					kfake.Superuser("PLAIN", "admin", "admin"), kfake.User("PLAIN", "guest", "guest"))
				r.fill(1, 1)
				seeds := r.client[0]
				if c.user != "" {
					r.client = append(r.client, kgo.SASL(plain.Auth{User: c.user, Pass: c.pass}.AsMechanism()))
				}
				if call == "run" {
					wantError(t, receive(t, r.consume(r.join(), consumer.Options{}, nil).done), c.want, c.mention)
					return
				}
				wantError(t, r.forward(), c.want, c.mention)
				r.client = []kgo.Opt{seeds, kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism())}
				check(t, r.forward())
				r.mirrored()
			})
		}
	}
}

func TestOlderProtocol(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2}, kfake.MaxVersions(kversion.V2_4_0()))
	r.fill(3, 600_000)
	check(t, r.forward())
	r.mirrored()
	c := r.consume(r.join(), consumer.Options{}, nil)
	c.take(6)
	c.stop(t)
	r.wantCommit(1, 3)
}

func TestForwardOverTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, which names loopback
	donor.Close()
	r := newRig(t, log.Config{}, kfake.TLS(&tls.Config{Certificates: donor.TLS.Certificates}))
	r.fill(1, 1)
	roots := x509.NewCertPool()
	r.client = append(r.client, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	wantError(t, r.forward(), nil, "certificate")
	roots = roots.Clone()
	roots.AddCert(donor.Certificate())
	r.client = append(r.client, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	check(t, r.forward())
	r.mirrored()
}

// A broker that has just started knows of no brokers and no topics, and a proxy sends
// its clients back to their seeds.
func TestAnswersOfAClusterThatIsNotReadyAreAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code  int16
		times int
	}{"starting": {0, 6}, "moved": {kerr.RebootstrapRequired.Code, 1}} {
		for _, call := range []string{"forward", "run"} {
			t.Run(name+"/"+call, func(t *testing.T) {
				r := newRig(t, log.Config{})
				r.fill(1, 1)
				if call == "run" {
					check(t, r.forward())
				}
				left := c.times
				r.cluster.ControlKey(int16(kmsg.Metadata), func(req kmsg.Request) (kmsg.Response, error, bool) {
					left--
					if left > 0 {
						r.cluster.KeepControl()
					} else {
						r.cluster.DropControl()
					}
					resp := kmsg.NewPtrMetadataResponse()
					resp.Version, resp.ErrorCode = req.GetVersion(), c.code
					resp.Topics = []kmsg.MetadataResponseTopic{{Topic: new("t"), ErrorCode: kerr.UnknownTopicOrPartition.Code}}
					return resp, nil, true
				})
				if call == "run" {
					consuming := r.consume(r.join(), consumer.Options{}, nil)
					consuming.take(1)
					consuming.stop(t)
				} else {
					check(t, r.forward())
					r.mirrored()
				}
				r.awaitWarning("tried again")
			})
		}
	}
}
