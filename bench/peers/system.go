package main

// chunk is how much the bare side reads at once.
const chunk = 256 << 10

// options says how a log is opened, and for what shape of append.
type options struct {
	durable     bool
	owned       bool // scan hands out records that the caller may keep
	batch, size int
	totalBytes  int // of all the values to come, if that is known
}

// A journal is one system's log. It is safe for concurrent appends.
type journal interface {
	append(values [][]byte) error
	sync() error
	scan(visit func([]byte)) error
	close() error
}

type getter interface {
	get(index int) ([]byte, error)
}

type system struct {
	name        string
	survives    string // of an unsynced acknowledgement
	checksummed string
	slowness    int // divides the data that it is given
	open        func(dir string, o options) (journal, error)
}

var (
	furrow    = system{"Furrow", "kill -9", "yes", 1, openFurrow}
	bare      = system{"bare", "kill -9", "no", 1, openBare}
	pebble    = system{"Pebble", "nothing (buffered)", "yes", 1, openPebble}
	recycled  = system{"Pebble, recycled", "nothing (buffered)", "yes", 1, recyclePebble}
	tidwall   = system{"tidwall/wal", "kill -9", "no", 2, openTidwall}
	raftWAL   = system{"raft-wal", "kill -9", "no", 4, openRaft}
	jetStream = system{"JetStream", "kill -9", "yes", 16, openJetStream}
	everyone  = []system{furrow, bare, pebble, tidwall, raftWAL, jetStream}
	safePeers = []string{tidwall.name, raftWAL.name, jetStream.name}
	allPeers  = append([]string{pebble.name}, safePeers...)
)

func (s system) slowed(times int) system { s.slowness *= times; return s }

// variant is Furrow under another name, by which a work tells its sides apart.
func variant(name string) system { s := furrow; s.name = name; return s }

// check panics, because no figure of a failed run is worth printing.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T { check(err); return v }
