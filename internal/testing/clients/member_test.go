package clients

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"
)

// member is a running consumer.
type member struct {
	leave func() // waits for it to end

	mu      sync.Mutex // guards records
	records []record
}

func join(t *testing.T, c client, e endpoint, topic, group string) *member {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	m := &member{leave: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		err := c.consume(ctx, e, topic, group, func(r record) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.records = append(m.records, r)
		})
		if err != nil {
			t.Errorf("consume %s: %v", topic, err)
		}
	})
	t.Cleanup(m.leave)
	return m
}

func (m *member) received() []record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.records)
}

// wantExactly waits for as many records as are wanted, and compares them once the member has left.
func (m *member) wantExactly(t *testing.T, want []record) {
	t.Helper()
	await(t, "all records", func() bool { return len(m.received()) >= len(want) })
	m.leave()
	got := m.received()
	slices.SortStableFunc(got, func(a, b record) int { return cmp.Compare(a.partition, b.partition) })
	for i := range got {
		if i == len(want) || got[i] != want[i] {
			t.Fatalf("record %d of %d is %v; want %v", i, len(got), got[i], want[i:min(i+1, len(want))])
		}
	}
}

// await polls, since what it waits for happens in other processes.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(backoff) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
