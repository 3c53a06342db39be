package audit

import (
	"context"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/log/logerr"
)

// Confirm returns the damage that is real. A segment that a live writer removes or rewrites
// during an inspection looks damaged too. So Confirm plans the partition anew, and inspects
// what holds those offsets now, until two looks in a row agree.
func Confirm(
	ctx context.Context, source recovery.Source, dirOf func(*recovery.Plan) *segfile.Dir, damage []*logerr.CorruptError,
) ([]*logerr.CorruptError, error) {
	const maxLooks = 50
	for look := 0; look < maxLooks && len(damage) > 0; look++ {
		plan, err := recovery.Survey(source)
		if err != nil {
			return damage, err
		}
		found, err := inspect(ctx, plan, dirOf(plan), func(int64) {}, func(seg *segfile.Segment) bool {
			touches := func(d *logerr.CorruptError) bool { return seg.Base <= d.Next && d.First <= seg.Limit() }
			// Only the whole unsynced tail tells a hole from a torn end.
			return isUnsynced(seg, plan) || slices.ContainsFunc(damage, touches)
		})
		if err != nil {
			return damage, err
		}
		if slices.EqualFunc(damage, found.Damage, func(a, b *logerr.CorruptError) bool { return *a == *b }) {
			break
		}
		damage = found.Damage
	}
	return damage, nil
}
