// Quickstart appends to a log in the temporary directory and reads all of it
// back. Run it twice to see that the records last.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/furrow/furrow/log"
)

func main() {
	store, err := log.Open(filepath.Join(os.TempDir(), "furrow-quickstart"), log.Options{})
	check(err)
	defer func() { check(store.Close()) }()

	topic, err := store.EnsureTopic("orders", log.Config{})
	check(err)
	_, err = topic.Append(log.Record{Key: []byte("ada"), Value: []byte("2 spades")}) // on disk when it returns
	check(err)

	for rec, err := range topic.PartitionFor([]byte("ada")).Records(log.Oldest) {
		check(err)
		fmt.Printf("%d %s: %s\n", rec.Offset, rec.Key, rec.Value)
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
