package main

import (
	"database/sql"
	"os"
	"slices"
	"testing"
	"time"
)

// A turn fails unless each of its jobs is handled once, and finished.
func TestEverySystemFinishesItsJobs(t *testing.T) {
	for _, sys := range systems {
		t.Run(sys.name, func(t *testing.T) {
			t.Parallel()
			if (sys.name == "River" || sys.name == "goqite") && !slices.Contains(sql.Drivers(), "sqlite3") {
				t.Skip("needs -tags sqlite")
			}
			dir := t.TempDir()
			if _, err := turn(t.Context(), sys, 4, settings{dir: dir, length: 20 * time.Millisecond}); err != nil {
				t.Fatal(err)
			}
			left, err := os.ReadDir(dir)
			if err != nil || len(left) > 0 {
				t.Errorf("left behind: %v, %v", left, err)
			}
		})
	}
}

func TestTheChecklistNoticesLostRepeatedAndInventedJobs(t *testing.T) {
	for name, handled := range map[string]func(a, b string) []string{
		"lost":     func(a, _ string) []string { return []string{a} },
		"repeated": func(a, b string) []string { return []string{a, b, a} },
		"invented": func(a, b string) []string { return []string{a, b, "7" + a[1:]} },
		"changed":  func(a, b string) []string { return []string{a, b[:jobBytes-1]} },
	} {
		var jobs checklist
		for _, job := range handled(jobs.add(), jobs.add()) {
			jobs.checkOff(job)
		}
		complete, err := jobs.complete()
		if complete && err == nil {
			t.Errorf("a %s job went unnoticed", name)
		}
	}
}
