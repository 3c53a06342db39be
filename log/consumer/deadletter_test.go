package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestDeadLetterIsNotHeldToTheLimitsOnAppends(t *testing.T) {
	for _, where := range []string{"own store", "another store"} {
		t.Run(where, func(t *testing.T) {
			open := func() *log.Store {
				store := must(log.Open(t.TempDir(), log.Options{MaxUpdateBytes: 100}))
				t.Cleanup(func() { equal(t, "closing", store.Close(), nil) })
				return store
			}
			store := open()
			deadStore := store
			if where == "another store" {
				deadStore = open()
			}
			in := must(store.EnsureTopic("in", log.Config{})).Partitions()[0]
			dead := must(deadStore.EnsureTopic("dead", log.Config{MaxAppendBytes: 1000, SegmentBytes: 4096, KeyIndex: true, Compression: log.LZ4}))
			recs := []log.Record{
				{Key: []byte("large"), Value: bytes.Repeat([]byte("v"), 1<<20)},
				{Key: []byte("many headers"), Headers: make([]log.Header, 1<<16)},
				{Key: []byte("small")},
			}
			must(in.Append(append(recs, log.Record{})...))
			member := must(consumer.Join(store, "g", "in"))
			defer func() { equal(t, "leaving", member.Close(), nil) }()

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			err := consumer.Run(ctx, member, consumer.Options{DeadLetter: dead}, func(_ context.Context, m consumer.Message) error {
				if m.Key != nil {
					return errBoom
				}
				cancel()
				return nil
			})
			equal(t, "Run", err, nil)
			equal(t, "progress", must(must(store.Group("g")).Progress(in)).Offset, 4)
			for i, rec := range recs {
				got := must(dead.Partitions()[0].Latest(rec.Key))
				equal(t, "whole", bytes.Equal(got.Value, rec.Value), true)
				equal(t, "origin", string(got.Headers[len(got.Headers)-5].Value), fmt.Sprint(i))
			}
			if _, err := dead.Partitions()[0].Append(recs[0]); err == nil {
				t.Fatal("the limit is gone for other appends too")
			}
		})
	}
}
