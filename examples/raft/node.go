package main

import (
	"errors"
	"io"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/furrow/furrow/log"
)

// trailingLogs is how many entries a snapshot leaves, for followers that lag. It is far
// below Raft's default so that a short run needs a snapshot.
const trailingLogs = 4

// node is one running member of the cluster.
type node struct {
	id        string
	store     *log.Store
	logs      *logStore
	table     table
	transport *raft.InmemTransport
	raft      *raft.Raft
}

// startNode goes on from what is in dir. If that is nothing, it founds a cluster of members.
func startNode(dir, id string, members raft.Configuration) (_ *node, err error) {
	n := &node{id: id}
	n.store, err = log.Open(filepath.Join(dir, "log"), log.Options{})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.store.Close())
		}
	}()
	n.logs, err = openLogStore(n.store)
	if err != nil {
		return nil, err
	}
	stable, err := openStableStore(n.store)
	if err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStore(dir, 2, io.Discard)
	if err != nil {
		return nil, err
	}

	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(id)
	config.TrailingLogs = trailingLogs
	config.LogOutput = io.Discard
	_, n.transport = raft.NewInmemTransport(raft.ServerAddress(id))
	err = raft.BootstrapCluster(config, n.logs, stable, snapshots, n.transport, members)
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return nil, err
	}
	n.raft, err = raft.NewRaft(config, &n.table, n.logs, stable, snapshots, n.transport)
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *node) stop() error {
	return errors.Join(n.raft.Shutdown().Error(), n.store.Close())
}
