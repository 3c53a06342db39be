package soak

import (
	"bytes"
	"encoding/gob"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const childVariable = "FURROW_SOAK_CHILD"

// patience is how long a child may take over what it must do. Only a wedged one takes that long.
const patience = 5 * time.Minute

// ending says when and how a life ends.
type ending struct {
	afterAll bool          // first, wait until every kind of work has been done
	after    time.Duration // then so long
	during   kind          // then, if set, for a second at most until such an operation begins
	into     time.Duration // and then so long
	closes   bool          // the child is told to stop, and not killed
}

func chooseEnding(rng *rand.Rand, longest time.Duration) ending {
	switch rng.IntN(8) {
	case 0:
		return ending{during: openingTheStore, into: upTo(rng, 30*time.Millisecond)}
	case 1:
		return ending{after: upTo(rng, longest), closes: true}
	case 2, 3:
		return ending{after: upTo(rng, longest)}
	default:
		during := pick(rng, transaction, effect, erasure, backup, truncateBefore, truncateAfter, replaceTimer)
		return ending{after: upTo(rng, longest), during: during, into: upTo(rng, pick(rng, time.Millisecond, 20*time.Millisecond))}
	}
}

// life is a running child.
type life struct {
	command *exec.Cmd
	input   io.WriteCloser
	reports chan report // closed when the child has ended
	stderr  bytes.Buffer

	model    *model
	done     map[kind]int
	slowest  kind     // the last to be done for the first time
	warnings []string // the last few
}

func startLife(p plan, m *model) *life {
	l := &life{command: exec.Command(must(os.Executable())), reports: make(chan report, 64), model: m, done: map[kind]int{}}
	l.command.Env = append(os.Environ(), childVariable+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	l.command.Stderr = &l.stderr
	l.input = must(l.command.StdinPipe())
	decoder := gob.NewDecoder(must(l.command.StdoutPipe()))
	check(l.command.Start())
	go func() {
		defer close(l.reports)
		for {
			var r report
			if decoder.Decode(&r) != nil { // A kill may cut the last report short.
				return
			}
			l.reports <- r
		}
	}()
	check(gob.NewEncoder(l.input).Encode(p))
	return l
}

// listen gives reports to the model until one is enough. It returns false if the time is up first.
func (l *life) listen(limit time.Duration, enough func(report) bool) (inTime bool) {
	timeout := time.After(limit)
	for {
		select {
		case <-timeout:
			return false
		case r, alive := <-l.reports:
			if !alive {
				return true
			}
			for _, k := range l.model.hear(r) {
				l.done[k]++
				if l.done[k] == 1 {
					l.slowest = k
				}
			}
			if r.Warning != "" {
				l.warnings = append(l.warnings[max(0, len(l.warnings)-20):], r.Warning)
			}
			if enough(r) {
				return true
			}
		}
	}
}

func toTheEnd(report) bool { return false }

func (l *life) undone() []kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return l.done[k] > 0 })
}

// live returns once the child has ended, and the model has all its reports.
func (l *life) live(end ending) {
	if end.afterAll && !l.listen(patience, func(report) bool { return len(l.undone()) == 0 }) {
		must(l.input.Write([]byte{0})) // asks for its goroutines' stacks
		l.listen(patience, toTheEnd)
		failf("after %v the child has not done %q", patience, l.undone())
	}
	if end.after > 0 {
		l.listen(patience, func(report) bool { return l.done[openingTheStore] > 0 })
		l.listen(end.after, toTheEnd)
	}
	if end.during != "" {
		l.listen(time.Second, func(r report) bool { return r.Began != nil && r.Began.Kind == end.during })
		l.listen(end.into, toTheEnd)
	}
	if end.closes {
		check(l.input.Close())
	} else {
		check(l.command.Process.Kill())
	}
	if !l.listen(patience, toTheEnd) {
		failf("the child does not stop")
	}
	// A panic and a race are both told on the standard error, and nothing else is.
	err := l.command.Wait()
	if l.stderr.Len() > 0 || end.closes && err != nil {
		failf("the child has failed: %v", err)
	}
	if undone := l.undone(); end.afterAll && len(undone) > 0 { // as when the system kills it
		failf("the child has ended (%v) before it did %q", err, undone)
	}
}

// abandon ends the child if it still runs, and returns what it has said.
func (l *life) abandon() string {
	_ = l.command.Process.Kill() // It may have ended.
	for range l.reports {
	}
	_ = l.command.Wait() // And been waited for.
	return strings.Join(l.warnings, "") + l.stderr.String()
}
