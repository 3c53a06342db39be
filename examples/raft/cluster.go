package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
)

var ids = []string{"a", "b", "c"}

// cluster is three nodes in one process. It is not safe for concurrent use.
type cluster struct {
	dir   string
	nodes map[string]*node // those that run
}

func startCluster(dir string) (*cluster, error) {
	c := &cluster{dir, map[string]*node{}}
	for _, id := range ids {
		if err := c.start(id); err != nil {
			return nil, errors.Join(err, c.close())
		}
	}
	return c, nil
}

func (c *cluster) start(id string) error {
	var members raft.Configuration
	for _, id := range ids {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	n, err := startNode(filepath.Join(c.dir, id), id, members)
	if err != nil {
		return fmt.Errorf("starting node %s: %w", id, err)
	}
	c.connect(n)
	c.nodes[id] = n
	return nil
}

func (c *cluster) stop(id string) error {
	n := c.nodes[id]
	delete(c.nodes, id)
	c.disconnect(n)
	return n.stop()
}

func (c *cluster) close() (err error) {
	for id := range c.nodes {
		err = errors.Join(err, c.stop(id))
	}
	return err
}

func (c *cluster) connect(n *node) {
	for _, peer := range c.nodes {
		n.transport.Connect(peer.transport.LocalAddr(), peer.transport)
		peer.transport.Connect(n.transport.LocalAddr(), n.transport)
	}
}

func (c *cluster) disconnect(n *node) {
	n.transport.DisconnectAll()
	for _, peer := range c.nodes {
		peer.transport.Disconnect(n.transport.LocalAddr())
	}
}

// set commits a row through whichever node leads, and returns that node. Setting a row
// twice does no harm, so it just tries again when the leadership changes.
func (c *cluster) set(ctx context.Context, key, value string) (leader *node, err error) {
	err = retry(ctx, func() (err error) {
		for _, leader = range c.nodes {
			if err = leader.raft.Apply([]byte(key+"="+value), time.Second).Error(); err == nil {
				break
			}
		}
		return err
	})
	return leader, err
}

// await returns once every running node has exactly these rows.
func (c *cluster) await(ctx context.Context, rows map[string]string) error {
	return retry(ctx, func() error {
		for id, n := range c.nodes {
			if got := n.table.contents(); !maps.Equal(got, rows) {
				return fmt.Errorf("node %s has %v, not %v", id, got, rows)
			}
		}
		return nil
	})
}

// retry calls try until it succeeds or ctx ends.
func retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
