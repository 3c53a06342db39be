package cache_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/furrow/furrow/cache"
)

// Scan a file once, fetching ahead of the reads and leaving nothing behind.
func Example() {
	f, remove := exampleFile(3 << 20)
	defer remove()

	const window = 1 << 20
	buf := make([]byte, window)
	var off int64
	for {
		// A hint that fails costs only speed.
		_ = cache.ReadAhead(f, off+window, window)
		n, err := f.ReadAt(buf, off)
		_ = cache.Drop(f, off, int64(n))
		off += int64(n)
		if err != nil {
			fmt.Println(off, "bytes, then", err)
			return
		}
	}
	// Output: 3145728 bytes, then EOF
}

func ExampleReadAhead() {
	f, remove := exampleFile(1 << 20)
	defer remove()

	// Start fetching the second half while the first is being read.
	if err := cache.ReadAhead(f, 512<<10, 512<<10); err != nil {
		fmt.Println(err)
	}
	fmt.Println(io.Copy(io.Discard, io.NewSectionReader(f, 0, 1<<20)))
	// Output: 1048576 <nil>
}

func ExampleDrop() {
	f, remove := exampleFile(1 << 20)
	defer remove()

	// Only pages that are already on disk can be evicted.
	if err := f.Sync(); err != nil {
		fmt.Println(err)
	}
	fmt.Println(cache.Drop(f, 0, 1<<20))
	// Output: <nil>
}

func ExampleResident() {
	f, remove := exampleFile(1 << 20)
	defer remove()

	switch resident, size, err := cache.Resident(f); {
	case errors.Is(err, errors.ErrUnsupported):
		fmt.Println("this system does not say")
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Printf("%d of %d bytes are in memory\n", resident, size)
	}
}

func exampleFile(size int) (f *os.File, remove func()) {
	f, err := os.CreateTemp("", "cache-example")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := f.Write(make([]byte, size)); err != nil {
		log.Fatal(err)
	}
	return f, func() {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}
