package wake

import "testing"

func fired(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestFireWakesAllWhoArmedBeforeIt(t *testing.T) {
	var s Signal
	s.Fire()
	first, second := s.Arm(), s.Arm()
	if fired(first) {
		t.Error("a Fire from before Arm has woken the waiter")
	}
	s.Fire()
	if !fired(first) || !fired(second) {
		t.Errorf("woken: %t and %t, want both", fired(first), fired(second))
	}
	if fired(s.Arm()) {
		t.Error("the signal stays fired")
	}
}
