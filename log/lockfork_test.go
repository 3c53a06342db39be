package log_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/furrow/furrow/log"
)

// A new process has a copy of every descriptor until it has loaded its program.
func TestCloseUnlocksWhileOtherProcessesAreBeingStarted(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	check(t, err)
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for range 30 {
			cmd := exec.Command(self, "-test.run=^$")
			if err := cmd.Start(); err != nil {
				t.Error(err)
				return
			}
			_, _ = cmd.Process.Kill(), cmd.Wait()
		}
	}()
	for {
		s, err := log.Open(dir, log.Options{})
		check(t, err)
		check(t, s.Close())
		select {
		case <-done:
			return
		default:
		}
	}
}
