package kafka

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// disconnectCounter is a client hook that notices a cluster which greets the client and then
// hangs up, time after time, without ever having served it. That is how brokers refuse
// a client without SASL, and how some refuse a wrong password.
type disconnectCounter struct {
	count  atomic.Int64
	served atomic.Bool
}

func (d *disconnectCounter) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	switch key := kmsg.Key(key); {
	case key == kmsg.ApiVersions: // a proxy with no broker behind it hangs up here
	case errors.Is(err, io.EOF):
		d.count.Add(1)
	case err == nil && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate:
		d.served.Store(true)
	}
}

func (d *disconnectCounter) isRejected() bool { return !d.served.Load() && d.count.Load() >= 5 }
