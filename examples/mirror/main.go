// Mirror keeps a second copy of a partition, with the same offsets, over a loopback
// TCP connection. The protocol is this program's own: the mirror sends the offset
// that it has reached, and the source answers with batches.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/furrow/furrow/log"
)

func main() {
	dir, err := os.MkdirTemp("", "furrow-mirror")
	if err == nil {
		err = errors.Join(run(context.Background(), dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve sends what the mirror lacks, and then each new append, until ctx ends.
func serve(ctx context.Context, conn net.Conn, source *log.Partition) error {
	var next int64
	if err := binary.Read(conn, binary.BigEndian, &next); err != nil {
		return err
	}
	// Going back by one lets the mirror check that the two logs are still the same.
	if start, _ := source.Bounds(); next == 0 || next == start {
		next = start
	} else {
		next--
	}
	for r := source.NewReader(next, log.ReadOptions{}); ; r.SetOffset(next) {
		err := r.Wait(ctx)
		if err == nil {
			next, err = source.CopyTo(conn, next, 16<<20)
		}
		if err != nil {
			return err
		}
	}
}

// pull appends what the source sends until the connection ends.
func pull(conn net.Conn, mirror *log.Partition) error {
	next, err := mirror.Append() // no records: only the next offset
	if err == nil {
		err = binary.Write(conn, binary.BigEndian, next)
	}
	if err == nil {
		_, err = mirror.AppendBatches(conn)
	}
	return err
}

// connected runs do while the mirror follows the source over a new connection.
func connected(ctx context.Context, source, mirror *log.Partition, do func(context.Context) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error)
	go func() { ended <- errors.Join(serve(ctx, far, source), far.Close()) }()
	go func() { err := pull(near, mirror); stop(); ended <- err }()
	errs := []error{do(ctx)}
	stop()
	for range 2 {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func run(ctx context.Context, dir string, out io.Writer) error {
	var partitions []*log.Partition
	for _, name := range []string{"source", "mirror"} {
		store, err := log.Open(filepath.Join(dir, name), log.Options{})
		if err != nil {
			return err
		}
		defer store.Close()
		topic, err := store.EnsureTopic("orders", log.Config{})
		if err != nil {
			return err
		}
		partitions = append(partitions, topic.Partitions()[0])
	}
	source, mirror := partitions[0], partitions[1]

	// Each order travels over a connection of its own, to show how a mirror resumes.
	r := mirror.NewReader(log.Newest, log.ReadOptions{})
	for _, order := range []string{"2 spades", "1 rake", "3 hoes"} {
		err := connected(ctx, source, mirror, func(ctx context.Context) error {
			if _, err := source.Append(log.Record{Value: []byte(order)}); err != nil {
				return err
			}
			recs, err := r.Fetch(ctx)
			for _, rec := range recs {
				fmt.Fprintf(out, "the mirror has %s at offset %d\n", rec.Value, rec.Offset)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
