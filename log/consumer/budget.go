package consumer

// budget is one of the window's limits, which all streams share.
type budget struct {
	limit, used int64
	waiting     []*account // may list some that no longer wait
}

// account is one stream's part of a budget.
type account struct {
	used          int64
	waits, listed bool
	wake          signal
}

// room returns how much more an account may take, if it is one of so many. It is
// not positive if there is none.
func (b *budget) room(a *account, accounts int) int64 {
	share := min(b.limit/int64(accounts)-a.used, 2*b.limit-b.used)
	return max(b.limit-b.used, share, 1-a.used)
}

func (b *budget) take(a *account, n int64) {
	b.used += n
	a.used += n
}

func (b *budget) give(a *account, n int64) {
	b.take(a, -n)
	if a.waits {
		a.wake.notify()
	}
}

// addWaiter has an account woken when it or another gives something back.
func (b *budget) addWaiter(a *account) {
	a.waits = true
	if !a.listed {
		a.listed = true
		b.waiting = append(b.waiting, a)
	}
}

func (b *budget) wakeOne() {
	for b.used < b.limit && len(b.waiting) > 0 {
		a := b.waiting[0]
		b.waiting[0], b.waiting = nil, b.waiting[1:]
		a.listed = false
		if a.waits {
			a.wake.notify()
			return
		}
	}
}
