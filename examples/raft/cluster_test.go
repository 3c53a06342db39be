package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// inBubble runs a test on a clock that stands still during I/O, so that no slow disk or
// busy machine can cause an election.
func inBubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // for the transport's calls to time out
		test(t)
	})
}

// testCluster is a cluster with the rows that it has acknowledged.
type testCluster struct {
	*cluster
	t    *testing.T
	ctx  context.Context
	rows map[string]string
}

func withCluster(t *testing.T, test func(*testing.T, testCluster)) {
	inBubble(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		c, err := startCluster(t.TempDir())
		must(t, err)
		defer func() { must(t, c.close()) }()
		test(t, testCluster{c, t, ctx, map[string]string{}})
	})
}

// write commits new rows, and returns the leader that took the last.
func (c testCluster) write(count int) (leader *node) {
	c.t.Helper()
	for range count {
		key := strconv.Itoa(len(c.rows))
		c.rows[key] = "row " + key
		var err error
		leader, err = c.set(c.ctx, key, c.rows[key])
		must(c.t, err)
	}
	return leader
}

func (c testCluster) agree() {
	c.t.Helper()
	must(c.t, c.await(c.ctx, c.rows))
}

// leaveBehind stops c, and has the others drop entries that it lacks. It returns c's last index.
func (c testCluster) leaveBehind() uint64 {
	c.t.Helper()
	c.write(3)
	c.agree()
	_, last := c.nodes["c"].logs.span()
	must(c.t, c.stop("c"))
	c.write(3 * trailingLogs)
	c.agree()
	for id, n := range c.nodes {
		must(c.t, n.raft.Snapshot().Error())
		if first, _ := n.logs.span(); first <= last+1 {
			c.t.Fatalf("%s still has entry %d", id, first)
		}
	}
	return last
}

func TestTheProgramEndsInAgreement(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var out strings.Builder
		must(t, run(t.Context(), t.TempDir(), &out))
		if strings.Count(out.String(), "has 31 rows") != 3 {
			t.Fatalf("it printed:\n%s", &out)
		}
	})
}

func TestANewLeaderOverwritesASuffix(t *testing.T) {
	withCluster(t, func(t *testing.T, c testCluster) {
		old := c.write(3)
		c.agree()
		c.disconnect(old)
		if err := old.raft.Apply([]byte("lost=yes"), 0).Error(); !errors.Is(err, raft.ErrLeadershipLost) {
			t.Fatalf("a leader without followers: %v", err)
		}
		var lost, replaced raft.Log
		_, last := old.logs.span()
		must(t, old.logs.GetLog(last, &lost))
		if string(lost.Data) != "lost=yes" {
			t.Fatalf("its last entry is %+v", lost)
		}

		c.write(3)
		c.connect(old)
		c.agree()
		must(t, old.logs.GetLog(last, &replaced))
		if replaced.Term <= lost.Term {
			t.Fatalf("entry %d is still %+v", last, replaced)
		}
	})
}

func TestNodesRestartFromTheirSnapshotsAndLogs(t *testing.T) {
	withCluster(t, func(t *testing.T, c testCluster) {
		leader := c.write(2 * trailingLogs)
		must(t, leader.raft.Snapshot().Error())
		c.write(2)
		must(t, errors.Join(c.stop(leader.id), c.start(leader.id)))
		term := c.write(2).raft.CurrentTerm()
		c.agree()

		// With all three stopped, the rows and the term can only come from disk.
		must(t, c.close())
		for _, id := range ids {
			must(t, c.start(id))
			if got := c.nodes[id].raft.CurrentTerm(); got < term {
				t.Fatalf("%s went back from term %d to %d", id, term, got)
			}
		}
		c.agree()
	})
}

func TestALaggingNodeInstallsASnapshot(t *testing.T) {
	withCluster(t, func(t *testing.T, c testCluster) {
		had := c.leaveBehind()
		must(t, c.start("c"))
		c.write(1)
		c.agree()
		if first, _ := c.nodes["c"].logs.span(); first <= had+1 {
			t.Fatalf("its log ended at %d, and now starts at %d", had, first)
		}
		must(t, errors.Join(c.stop("c"), c.start("c")))
		c.write(1)
		c.agree()
	})
}

func TestACrashWhileInstallingASnapshotDoesNotStrandTheNode(t *testing.T) {
	withCluster(t, func(t *testing.T, c testCluster) {
		c.leaveBehind()
		// Such a crash leaves the leader's snapshot beside the old log, which refuses
		// the entries after it until the leader has sent the snapshot again.
		must(t, os.CopyFS(filepath.Join(c.dir, "c", "snapshots"), os.DirFS(filepath.Join(c.dir, "a", "snapshots"))))
		must(t, c.start("c"))
		c.write(1)
		c.agree()
	})
}
