package zerocopy_test

import (
	"fmt"
	"os"

	"github.com/furrow/furrow/zerocopy"
)

func ExampleCopy() {
	f, err := os.CreateTemp("", "zerocopy-example")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if _, err := f.WriteString("first\nsecond\nthird\n"); err != nil {
		fmt.Println(err)
		return
	}

	// A *net.TCPConn or another file would do as well as standard output.
	written, err := zerocopy.Copy(os.Stdout, f, 6, 7)
	fmt.Println(written, err)
	// Output:
	// second
	// 7 <nil>
}
