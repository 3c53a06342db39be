package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment/batch"
)

func password(_ context.Context, user, password string) error {
	if password != user+"'s secret" {
		return errors.New("wrong password")
	}
	return nil
}

func TestClientOverTLSWithPassword(t *testing.T) {
	web := httptest.NewUnstartedServer(nil) // for its certificate
	web.StartTLS()
	web.Close()
	s := openStore(t, t.TempDir(), log.Options{})
	l := tls.NewListener(must(net.Listen("tcp", "127.0.0.1:0")), &tls.Config{Certificates: web.TLS.Certificates})
	address, stop := serveOn(t, s, l, server.Options{
		Authenticate: password, CreateTopics: true, TopicDefaults: log.Config{Partitions: 2},
		Authorize: func(c server.Client, _ server.Action) bool { return c.User == "ann" && c.ID == "app" && c.Addr != nil },
	})
	trust := web.Client().Transport.(*http.Transport).TLSClientConfig
	cl := must(kgo.NewClient(kgo.SeedBrokers(address), kgo.DialTLSConfig(trust), kgo.ClientID("app"), kgo.AllowAutoTopicCreation(),
		kgo.SASL(saslplain.Auth{User: "ann", Pass: "ann's secret"}.AsMechanism()), kgo.ProducerBatchCompression(kgo.NoCompression())))
	defer cl.Close()
	value := bytes.Repeat([]byte("0123456789"), 50_000)
	noError(t, cl.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: value}).FirstErr())
	cl.AddConsumeTopics("t")
	got := cl.PollFetches(t.Context())
	noError(t, got.Err())
	if !bytes.Equal(got.Records()[0].Value, value) || len(must(s.Topic("t")).Partitions()) != 2 {
		t.Fatal("the record or the topic is not as it was asked for")
	}
	noError(t, stop())
}

func TestLogin(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	address, _ := serve(t, s, server.Options{Authenticate: password})
	shake := func(version int16, mechanism string, want *kerr.Error) *client {
		c := dial(t, address)
		c.wantServed()
		wantCode(t, c.do(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse).ErrorCode, want)
		return c
	}
	shake(1, "GSSAPI", kerr.UnsupportedSaslMechanism).wantClosed()
	for token, ok := range map[string]bool{
		"\x00ann\x00ann's secret": true, "ann\x00ann\x00ann's secret": true,
		"\x00ann\x00bob's secret": false, "bob\x00ann\x00ann's secret": false, "\x00\x00's secret": false, "": false,
	} {
		wrapped, bare := shake(1, "PLAIN", nil), shake(0, "PLAIN", nil)
		code := wrapped.do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(token)}).(*kmsg.SASLAuthenticateResponse).ErrorCode
		must(bare.Write(append(be.AppendUint32(nil, uint32(len(token))), token...)))
		if !ok {
			wantCode(t, code, kerr.SaslAuthenticationFailed)
			wrapped.wantClosed()
			bare.wantClosed()
			continue
		}
		must(io.ReadFull(bare, make([]byte, 4)))
		for _, c := range []*client{wrapped, bare} {
			wantEqual(t, c.topics(nil), "t")
			wantCode(t, c.do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).(*kmsg.SASLHandshakeResponse).ErrorCode, kerr.IllegalSaslState)
		}
	}
	for _, early := range []kmsg.Request{
		&kmsg.MetadataRequest{}, produceRequest("t", plain("a")), &kmsg.SASLHandshakeRequest{Mechanism: strings.Repeat("x", 9000)},
	} {
		for _, c := range []*client{dial(t, address), shake(1, "PLAIN", nil)} {
			c.send(early)
			c.wantClosed()
		}
	}
}

// topics asks for metadata, and returns each topic's name, and its error if it has one.
func (c *client) topics(names []string) (found []string) {
	req := &kmsg.MetadataRequest{Version: 9, AllowAutoTopicCreation: true}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	for _, topic := range c.do(req).(*kmsg.MetadataResponse).Topics {
		if topic.ErrorCode != 0 {
			*topic.Topic += " " + kerr.TypedErrorForCode(topic.ErrorCode).Message
		}
		found = append(found, *topic.Topic)
	}
	return found
}

func TestAuthorize(t *testing.T) {
	s, p := newTopic(t, log.Config{})
	noError(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, records("a")...) })) // creates the store's own topic
	for _, name := range []string{"inbox", "secret", "furrow.schedule"} {
		must(s.CreateTopic(name, log.Config{}))
	}
	c := connect(t, s, server.Options{CreateTopics: true, Advertise: "[::1]:1234", Authorize: func(_ server.Client, a server.Action) bool {
		switch a.Topic {
		case "t", "readable":
			return a.Operation == server.Read
		case "inbox":
			return a.Operation == server.Write
		default:
			return a.Topic != "secret" && a.Group != "secret"
		}
	}})
	const denied = " TOPIC_AUTHORIZATION_FAILED"
	wantEqual(t, c.topics(nil), "furrow.schedule", "inbox", "t")
	wantEqual(t, c.topics([]string{"secret", "__furrow_state", "readable", "new", "new", "../x"}),
		"secret"+denied, "__furrow_state"+denied, "readable UNKNOWN_TOPIC_OR_PARTITION", "new", "../x INVALID_TOPIC_EXCEPTION")
	for topic, may := range map[string]string{"t": "r", "inbox": "w", "secret": "", "__furrow_state": "", "furrow.schedule": "r"} {
		want := map[bool]*kerr.Error{false: kerr.TopicAuthorizationFailed}
		req := fetchRequest(12, 1, 0)
		req.Topics[0].Topic = topic
		wantCode(t, fetched(c.do(req))[0].ErrorCode, want[may == "r"])
		wantCode(t, firstResult(c.do(produceRequest(topic, plain("a")))).ErrorCode, want[may == "w"])
	}
	must(s.CreateTopic("__consumer_offsets", log.Config{}))
	wantCode(t, firstResult(c.do(produceRequest("__consumer_offsets", plain("a")))).ErrorCode, kerr.TopicAuthorizationFailed)
	found := c.do(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{"secret", "g"}}).(*kmsg.FindCoordinatorResponse).Coordinators
	wantCode(t, found[0].ErrorCode, kerr.GroupAuthorizationFailed)
	if found[1].Host != "::1" || found[1].Port != 1234 {
		t.Fatalf("the coordinator is %+v", found[1])
	}
}

func TestQuotaDelaysResponses(t *testing.T) {
	s, _ := newTopic(t, log.Config{Sync: log.SyncManual})
	b := encode(batch.Uncompressed, log.Record{Value: make([]byte, 10_000)})
	for op, req := range map[server.Operation]kmsg.Request{server.Write: produceRequest("t", b), server.Read: fetchRequest(12, 1, 0)} {
		began := time.Now()
		limit := quota.Bytes(200_000)
		c := connect(t, s, server.Options{Quota: func(_ server.Client, a server.Action) *quota.Quota {
			if a == (server.Action{Operation: op, Topic: "t"}) {
				return limit
			}
			return nil
		}})
		c.do(produceRequest("t", b))
		for range 3 {
			c.do(req)
		}
		if took := time.Since(began); took < 150*time.Millisecond {
			t.Errorf("%v: 30 kB took %v at 200 kB a second", op, took)
		}
	}
}

// populate gives each list of a request one element, and each string the name of the topic.
func populate(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		v.SetString("t")
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			populate(v.Field(i))
		}
	}
}

// withoutNulls makes each list of a response that is nil an empty one.
func withoutNulls(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, 0), v))
		for i := range v.Len() {
			withoutNulls(v.Index(i))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			withoutNulls(v.Field(i))
		}
	}
}

// Kafka's Java client throws at a null where its schema has none. For strings kmsg agrees with the schemas.
func TestEveryVersionIsAnsweredExactlyAndWithoutNullLists(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	c := connect(t, s, server.Options{})
	for _, offered := range c.do(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		for version := offered.MinVersion; version <= offered.MaxVersion; version++ {
			for _, populated := range []bool{false, true} {
				req := kmsg.RequestForKey(offered.ApiKey)
				if populated {
					populate(reflect.ValueOf(req).Elem())
				}
				if produce, ok := req.(*kmsg.ProduceRequest); ok {
					produce.Acks = 1
				}
				req.SetVersion(version)
				c.send(req)
				body, resp := must(c.receiveBytes(req)), req.ResponseKind()
				noError(t, resp.ReadFrom(body))
				withoutNulls(reflect.ValueOf(resp).Elem())
				if want := resp.AppendTo(nil); !bytes.Equal(body, want) {
					t.Errorf("%s version %d:\n got %x\nwant %x", kmsg.NameForKey(offered.ApiKey), version, body, want)
				}
			}
		}
	}
}

func TestNewerApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	c := connect(t, s, server.Options{})
	c.send(&kmsg.ApiVersionsRequest{Version: 99})
	resp := c.receive(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse)
	wantCode(t, resp.ErrorCode, kerr.UnsupportedVersion)
	wantEqual(t, []int16{resp.ApiKeys[0].ApiKey, resp.ApiKeys[0].MinVersion}, kmsg.Produce.Int16(), 0)
	c.wantServed()
}

func TestBadRequestsEndTheirConnection(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	address, _ := serve(t, s, server.Options{MaxRequestBytes: 1 << 20, Authorize: func(_ server.Client, a server.Action) bool {
		if a.Topic == "panic" {
			panic("in the program's callback")
		}
		return true
	}})
	good := dial(t, address)
	cut := good.frame(fetchRequest(12, 1, 0))[:40]
	be.PutUint32(cut, 36)
	for name, frame := range map[string][]byte{
		"HTTP":            []byte("GET / HTTP/1.1\r\n\r\n"),
		"negative size":   {0xff, 0, 0, 0, 0, 3},
		"too large":       {0, 0x10, 0, 1, 0, 0},
		"not offered":     good.frame(&kmsg.EndTxnRequest{}),
		"old version":     good.frame(&kmsg.FetchRequest{Version: 3}),
		"cut short":       cut,
		"many partitions": good.frame(produceRequest("t", make([]batch.Batch, 40_000)...)),
		"panic, reading":  good.frame(produceRequest("panic", plain("a"))),
		"panic, writing":  good.frame(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("panic")}}}),
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, address)
			must(c.Write(frame))
			c.wantClosed()
		})
	}
	good.wantServed()
}

// stoppingListener calls stop whenever the server closes one of its connections.
type stoppingListener struct {
	net.Listener
	stop func()
}

func (l stoppingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	return stoppingConn{socket, l.stop}, err
}

type stoppingConn struct {
	net.Conn
	stop func()
}

func (c stoppingConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

func TestAStopNeitherHidesWhyAConnectionEndedNorIsLoggedAsAReason(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	for _, misbehaves := range []bool{true, false} {
		var logged strings.Builder
		ctx, stop := context.WithCancel(t.Context())
		l, done := must(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
		go func() {
			done <- server.Serve(ctx, s, stoppingListener{l, stop}, server.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		}()
		c := dial(t, l.Addr().String())
		c.wantServed()
		if misbehaves {
			must(c.Write(bytes.Repeat([]byte{0x7f}, 64)))
			c.wantClosed()
		}
		stop()
		noError(t, <-done)
		if strings.Contains(logged.String(), "ended a Kafka client's connection") != misbehaves {
			t.Errorf("with a bad request %v, the log is %q", misbehaves, logged.String())
		}
	}
}

func TestConnectionLimit(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	address, _ := serve(t, s, server.Options{MaxConnections: 1})
	first := dial(t, address)
	first.wantServed()
	dial(t, address).wantClosed()

	// A client that leaves gives up its place, even while its fetch waits.
	req := fetchRequest(12, 1, 0)
	req.MaxWaitMillis = 60_000
	first.send(req)
	noError(t, first.Close())
	began := time.Now()
	for err := io.EOF; err != nil; {
		c := dial(t, address)
		_, _ = c.Write(c.frame(&kmsg.ApiVersionsRequest{}))
		_, err = c.receiveBytes(&kmsg.ApiVersionsRequest{})
		noError(t, c.Close())
	}
	if time.Since(began) > 59*time.Second {
		t.Fatal("the place was kept until the fetch had ended")
	}
}

func TestIdleConnectionsEnd(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	for _, opts := range []server.Options{{}, {Authenticate: password}} {
		opts.IdleTimeout = 50 * time.Millisecond
		address, _ := serve(t, s, opts)
		silent, stalled := dial(t, address), dial(t, address)
		_, _ = stalled.Write(stalled.frame(&kmsg.ApiVersionsRequest{})[:10]) // it may have ended already
		silent.wantClosed()
		stalled.wantClosed()
	}
}

func TestStalledSendersDoNotShutOthersOut(t *testing.T) {
	t.Parallel()
	s, _ := newTopic(t, log.Config{Sync: log.SyncManual})
	address, _ := serve(t, s, server.Options{MaxBufferedBytes: 16 << 20})
	large := encode(batch.Uncompressed, log.Record{Value: make([]byte, 3<<20)})
	for range 2 { // which take all that requests of this size may
		stalled := dial(t, address)
		must(stalled.Write(stalled.frame(produceRequest("t", large))[:3<<20]))
	}
	c := dial(t, address)
	c.wantStored(plain("a"), 0)
	c.wantStored(large, 1)
}

func TestMembersWithLargeSubscriptionsCanAllJoin(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	address, _ := serve(t, s, server.Options{MaxBufferedBytes: 16 << 20})
	join := func(id string) *kmsg.JoinGroupRequest {
		return &kmsg.JoinGroupRequest{
			Version: 9, Group: "g", MemberID: id, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000, ProtocolType: "other",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: make([]byte, 40<<10)}},
		}
	}
	leader := dial(t, address)
	id := leader.do(join("")).(*kmsg.JoinGroupResponse).MemberID
	const others = 8
	for range others {
		dial(t, address).send(join(""))
	}
	for members := 0; members <= others; {
		described := leader.do(&kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).(*kmsg.DescribeGroupsResponse)
		members = len(described.Groups[0].Members)
	}
	wantEqual(t, []int{len(leader.do(join(id)).(*kmsg.JoinGroupResponse).Members)}, 1+others)
}

func TestServeReturns(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	start := func() (*client, net.Listener, context.CancelFunc, chan error) {
		l, done := must(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		go func() { done <- server.Serve(ctx, s, l, server.Options{}) }()
		c := dial(t, l.Addr().String())
		c.wantServed()
		return c, l, cancel, done
	}
	c, _, cancel, done := start()
	cancel()
	noError(t, <-done)
	c.wantClosed()

	c, l, _, done := start()
	noError(t, l.Close())
	if err := <-done; !errors.Is(err, net.ErrClosed) {
		t.Fatalf("after the listener has failed: %v", err)
	}
	c.wantClosed()

	for _, opts := range []server.Options{
		{Advertise: "host"}, {Advertise: ":9092"}, {MaxConnections: -1}, {MaxBufferedBytes: 1 << 20}, {MaxRequestBytes: 10},
		{MaxRequestBytes: 32 << 20, MaxBufferedBytes: 64 << 20}, {TopicDefaults: log.Config{Partitions: -1}},
	} {
		if err := server.Serve(t.Context(), s, must(net.Listen("tcp", "127.0.0.1:0")), opts); !errors.Is(err, log.ErrInvalid) {
			t.Errorf("%+v: %v", opts, err)
		}
	}

	c, _, _, done = start()
	noError(t, s.Close())
	if err := <-done; !errors.Is(err, log.ErrClosed) {
		t.Fatalf("after the store has closed: %v", err)
	}
	c.wantClosed()
}
