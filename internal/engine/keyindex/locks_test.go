package keyindex

import (
	"testing"

	"github.com/furrow/furrow/segment/batch"
)

func TestWhatALockSetKeepsOut(t *testing.T) {
	key, other := []byte("key"), []byte("other")
	for name, c := range map[string]struct {
		appended, condition []byte
		appends, conditions bool // on key may go on
	}{
		"an append":             {key, nil, true, false},
		"a condition":           {nil, key, false, false},
		"both":                  {key, key, false, false},
		"both, for another key": {other, other, true, true},
	} {
		var locks Locks
		set := locks.NewSet()
		set.AddRecords([]batch.Record{{Key: c.appended}})
		if c.condition != nil {
			set.AddCondition(c.condition)
		}
		free := func() (appends, conditions bool) {
			stripe := &locks.stripes.Load()[Hash(key)%stripeCount]
			conditions = stripe.TryLock()
			if conditions {
				stripe.Unlock()
			}
			appends = stripe.TryRLock()
			if appends {
				stripe.RUnlock()
			}
			return appends, conditions
		}
		WithLocks(func() {
			if appends, conditions := free(); appends != c.appends || conditions != c.conditions {
				t.Errorf("%s: appends go on: %t, conditional ones: %t", name, appends, conditions)
			}
		}, &set)
		if _, unlocked := free(); !unlocked {
			t.Errorf("%s: the key stays locked", name)
		}
	}
}
