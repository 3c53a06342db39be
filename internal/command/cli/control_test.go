package cli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestGroupIsPausedAndResumed(t *testing.T) {
	o := newOperator(t, "a\nb\n")
	o.exits(1, "groups pause DIR g", `no group "g"`)
	wantConsumed(t, "a\n", o.dir, "--group", "g", "--count", "1")
	o.unchanged(func() { o.exits(0, "groups pause DIR g --dry-run") })
	o.exits(0, "groups pause DIR g")
	o.exits(0, "groups pause DIR g", "nothing to do")
	o.prints("groups list DIR", "g 1 0 t 0 paused")
	o.prints("groups lag DIR --json", `"paused":true`)
	o.exits(1, "consume DIR t --group g", "is paused", "groups resume")
	o.exits(0, "groups resume DIR g")
	wantConsumed(t, "b\n", o.dir, "--group", "g")
}

func TestWaitingRecordsAreListedRetriedAndDiscarded(t *testing.T) {
	o := newOperator(t, "a\nb\nc\n")
	store, topic := o.open(log.Options{})
	g, err := store.Group("g")
	check(t, err)
	claims, err := g.Claim(topic.Partitions()[0])
	check(t, err)
	due := time.UnixMilli(9e12)
	check(t, claims[0].Commit(log.Progress{Retries: []log.RetryState{{Offset: 0, Attempts: 2, Due: due}, {Offset: 1, Attempts: 3, Due: due}}}))
	o.prints("groups waiting DIR g --json", `{"group":"g","topic":"t","partition":0,"offset":1,"attempts":3,"due":9000000000000}`)
	o.prints("groups lag DIR", "g t 0 0 3 3 0 2")
	check(t, store.Close())

	o.exits(2, "groups retry DIR g t", "missing --offset")
	o.exits(1, "groups retry DIR g t --offset 2", "offset 2 of t-0 is not waiting")
	o.exits(0, "groups retry DIR g t --offset 1")
	o.needsConsent("groups discard DIR g t --offset 0", "gives up offset 0 of t-0")
	if left := o.exits(0, "groups waiting DIR --json"); strings.Count(left, "offset") != 1 || strings.Contains(left, "9000000000000") {
		t.Errorf("these are left: %s", left)
	}
	wantConsumed(t, "b\nc\n", o.dir, "--group", "g")
}

func TestRedriveMovesTheChosenLettersOnce(t *testing.T) {
	o := newOperator(t, "a\n")
	wantConsumed(t, "a\n", o.dir, "--group", "g")
	const from = `"headers":[{"key":"furrow.topic","value":"t"}`
	succeed(t, `{"value":"b",`+from+`,{"key":"furrow.error","value":"a timeout"}]}
{"value":"c",`+from+`,{"key":"furrow.group","value":"g"},{"key":"furrow.failed","value":"2020-01-02T00:00:00Z"}]}
{"value":"d","key":"k",`+from+`]}
{"value":"e","headers":[{"key":"furrow.topic","value":"gone"}]}
`, "produce", o.dir, "dead", "--format", "json")

	o.exits(2, "redrive DIR dead --since 3", "--since wants a time")
	for flags, n := range map[string]string{"--topic t": "3", "--key k": "1", "--offset 1": "1", "--since 2020-01-01": "1", "--since 1h": "0", "--group g": "1"} {
		o.unchanged(func() { o.prints("redrive DIR dead --dry-run "+flags, "letters to move: "+n) })
	}
	wantIn(t, o.needsConsent("redrive DIR dead --error timeout", "appends 1 of the letters to t", "gets them: g."), "letters moved: 1")
	wantIn(t, o.exits(1, "redrive DIR dead --yes --json", `offset 3: topic "gone"`), `{"moved":2,"skipped":[{"partition":0,"offset":3,`)
	o.exits(0, "redrive DIR dead --to t --yes")
	o.exits(0, "redrive DIR dead", "nothing to do")
	wantConsumed(t, "b\nc\nd\ne\n", o.dir, "--group", "g")
}
