package main

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
)

// copyWork sends the same warm files to a socket that this process drains.
func copyWork(t trial) figures {
	const passes = 8
	_, n := t.stock(128 << 20)
	size, f := passes*t.storedBytes(), t.reopen()
	defer func() { check(f.close()) }()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	out := must(net.Dial("tcp", listener.Addr().String()))
	in := must(listener.Accept())
	defer func() { check(errors.Join(in.Close(), listener.Close())) }()

	buf := make([]byte, chunk)
	send := func() { t.eachSegment(func(file *os.File) { pump(out, file, buf) }) }
	if t.name != bare.name {
		send = func() {
			for next, end := f.p.Bounds(); next < end; {
				next = must(f.p.CopyTo(out, next, 1<<30))
			}
		}
	}
	var received int64
	got := timed(passes*n, func() {
		var receiver sync.WaitGroup
		receiver.Go(func() { received = pump(io.Discard, in, make([]byte, chunk)) })
		for range passes {
			send()
		}
		check(out.Close())
		receiver.Wait()
	})
	if received != size {
		panic("the socket did not receive what is stored")
	}
	return throughput(got, size, passes*n)
}

// pump is a plain read and write loop. The wrappers hide the methods through
// which io.CopyBuffer would use sendfile, or a smaller buffer.
func pump(w io.Writer, r io.Reader, buf []byte) int64 {
	return must(io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buf))
}
