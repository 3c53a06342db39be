package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
)

const jobBytes = 100

// padding follows a job's number. It is text, since River's arguments are JSON.
var padding = strings.Repeat(".", jobBytes)

// checklist makes jobs, and sees that each is handled once. It is safe for concurrent use.
type checklist struct {
	mu      sync.Mutex
	handled []bool // by the job's number
	count   int    // of those that are true
	err     error
}

func (c *checklist) add() (job string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handled = append(c.handled, false)
	number := strconv.Itoa(len(c.handled) - 1)
	return number + padding[len(number):]
}

func (c *checklist) checkOff(job string) {
	digits, _, _ := strings.Cut(job, ".")
	number, err := strconv.ParseUint(digits, 10, 31)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil || int(number) >= len(c.handled) || job[len(digits):] != padding[len(digits):]:
		c.err = fmt.Errorf("job %q was never enqueued", job)
	case c.handled[number]:
		c.err = fmt.Errorf("job %d was handled twice", number)
	default:
		c.handled[number] = true
		c.count++
	}
}

func (c *checklist) complete() (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count == len(c.handled), c.err
}

func (c *checklist) result() (handled int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count, c.err
}
