package clients

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestNothingIsLostAcrossRebalancesAndAKill(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		const partitions = 4
		dir, relay := storeWith(t, log.Config{Partitions: partitions}, "t"), newRelay(t)
		e := endpoint{address: relay.listener.Addr().String()}
		server := serve(t, dir, "--advertise", e.address)
		go relay.forwardTo(server.address)

		var sent atomic.Int64
		var enough atomic.Bool
		produced := make(chan error, 1)
		go func() {
			produced <- c.produce(t.Context(), e, "t", log.Uncompressed, func(yield func(key, value string) bool) {
				for !enough.Load() && t.Context().Err() == nil && yield(numbered(int(sent.Load()))) {
					sent.Add(1)
					time.Sleep(10 * time.Millisecond)
				}
			})
		}()
		// awaitShare waits until records that are yet to be sent have reached m from that many partitions.
		awaitShare := func(m *member, share int, when string) {
			t.Helper()
			from := int(sent.Load())
			await(t, "records "+when, func() bool {
				if len(produced) > 0 {
					t.Fatalf("the producer has ended: %v", <-produced)
				}
				heard := map[int]bool{}
				for _, r := range m.received() {
					if must(strconv.Atoi(r.value)) >= from {
						heard[r.partition] = true
					}
				}
				return len(heard) >= share
			})
		}

		first := join(t, c, e, "t", "g")
		awaitShare(first, partitions, "for the only member")
		second := join(t, c, e, "t", "g")
		awaitShare(second, partitions/2, "for a new member")

		relay.withholdAck(t)
		server.kill(t)
		serve(t, dir, "--advertise", e.address, "--listen", server.address)
		awaitShare(first, partitions/2, "after the kill")
		awaitShare(second, partitions/2, "after the kill")

		enough.Store(true)
		await(t, "the last acknowledgement", func() bool { return len(produced) > 0 })
		check(t, <-produced)

		store := inspect(t, dir)
		all := stored(t, store, "t")
		// The batch whose acknowledgement was withheld has been sent twice.
		if repeats := countRepeats(t, all, int(sent.Load())); (repeats == 0) != c.idempotent() {
			t.Errorf("%d records were stored twice", repeats)
		}
		awaitAll := func() {
			t.Helper()
			await(t, "every record", func() bool {
				received := setOf(slices.Concat(first.received(), second.received()))
				return !slices.ContainsFunc(all, func(r record) bool { return !received[r] })
			})
		}
		awaitAll()

		// Nothing is under way as a member leaves: kcat would commit, and not print, a record that came with its signal.
		first.leave()
		check(t, c.produce(patient(t), e, "t", log.Uncompressed, firstRecords(32)))
		all = stored(t, store, "t")
		awaitAll()
		second.leave()
		if received := setOf(slices.Concat(first.received(), second.received())); len(received) != len(all) {
			t.Errorf("%d records were received, and %d stored", len(received), len(all))
		}

		// The next member goes on from the last one's commits.
		check(t, c.produce(patient(t), e, "t", log.Uncompressed, firstRecords(32)))
		old := setOf(all)
		join(t, c, e, "t", "g").wantExactly(t, slices.DeleteFunc(stored(t, store, "t"), func(r record) bool { return old[r] }))
		lags := must(must(store.Group("g")).Lag())
		if len(lags) != partitions || slices.ContainsFunc(lags, func(l log.Lag) bool { return l.Records != 0 }) {
			t.Errorf("the store's own view of the group: %+v", lags)
		}
	})
}

func setOf(records []record) map[record]bool {
	set := map[record]bool{}
	for _, r := range records {
		set[r] = true
	}
	return set
}

// countRepeats wants the first count records stored, each key's in their order.
func countRepeats(t *testing.T, records []record, count int) (repeats int) {
	t.Helper()
	seen, latest := map[int]bool{}, map[string]int{}
	for _, r := range records {
		n := must(strconv.Atoi(r.value))
		if key, _ := numbered(n); key != r.key || n >= count || !seen[n] && n < latest[r.key] {
			t.Fatalf("%v was not sent, or is out of order", r)
		}
		seen[n], latest[r.key] = true, n
	}
	if len(seen) != count {
		t.Fatalf("%d of %d records are stored", len(seen), count)
	}
	return len(records) - count
}
