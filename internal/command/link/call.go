package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/rpc"
	"os"
	"slices"
	"sync"
	"time"
)

const greetingTimeout = 30 * time.Second

// ErrProgramGone means that the connection ended before the result came.
var ErrProgramGone = errors.New("the program that has the store open went away in the middle of this command, which may be done in part")

// Local is what a command lends to the program.
type Local struct {
	In       io.Reader
	Out, Err io.Writer
	Paths    []string // the only files that the program may read

	// Pipe tells how many bytes of w are still to be read, and whether its reader has gone.
	Pipe         func(w io.Writer) (unread int64, gone bool)
	IsBrokenPipe func(error) bool
}

// Call has the program at the other end of conn carry out a request, and closes conn.
// The end of ctx asks for an orderly stop, which Call waits for.
func Call(ctx context.Context, conn net.Conn, request Request, local Local) (Result, error) {
	defer func() { _ = conn.Close() }() // nothing is left to send
	in := bufio.NewReader(conn)
	if err := readGreeting(ctx, conn, in); err != nil {
		return Result{}, err
	}
	request.Version = Version()
	alive, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	c := &command{ctx: ctx, alive: alive, request: request, local: local, result: make(chan Result, 1), files: map[int]*os.File{}}
	defer c.closeFiles()

	server := rpc.NewServer()
	if err := server.RegisterName("Command", c); err != nil {
		return Result{}, err
	}
	// ServeConn outlasts the connection while a call waits for standard input.
	go server.ServeConn(watchedConn{conn, in, hangUp})
	<-alive.Done()
	select {
	case result := <-c.result:
		return result, nil
	default:
		return Result{}, ErrProgramGone
	}
}

func readGreeting(ctx context.Context, conn net.Conn, in *bufio.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	line, err := in.ReadSlice('\n')
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("the program that has the store open does not answer, and nothing was changed: %w", err)
	}
	var theirs int
	var version string
	if _, err := fmt.Sscanf(string(line), greeting, &theirs, &version); err != nil {
		return fmt.Errorf("what listens on %s is not Furrow: it says %.40q", SocketName, line)
	}
	if theirs != protocol {
		return fmt.Errorf("the program that has the store open was built with Furrow %s (protocol %d), and this command is %s (protocol %d)\n"+
			"nothing was changed; use the furrow command of the program's version", version, theirs, Version(), protocol)
	}
	return nil
}

// watchedConn tells when there is no more to read.
type watchedConn struct {
	net.Conn
	in     io.Reader
	hangUp func()
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if err != nil {
		c.hangUp()
	}
	return n, err
}

// command answers the program's calls, of which several may run at once.
type command struct {
	ctx     context.Context // ends at an interrupt
	alive   context.Context // ends with the connection
	request Request
	local   Local
	result  chan Result

	mu     sync.Mutex // guards the rest
	files  map[int]*os.File
	opened int
}

func (c *command) Request(_ Message, reply *Request) error {
	*reply = c.request
	return nil
}

func (c *command) Finish(result Result, _ *Message) error {
	select {
	case c.result <- result:
	default:
	}
	return nil
}

func (c *command) AwaitInterrupt(Message, *Message) error {
	select {
	case <-c.ctx.Done():
	case <-c.alive.Done():
	}
	return nil
}

// answer also tells of an interrupt, lest an end of input that it has caused overtake it.
func (c *command) answer(reply *Message, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		reply.Op, reply.Path, err = pathErr.Op, pathErr.Path, pathErr.Err
	}
	if err != nil {
		reply.Error = err.Error()
	}
	reply.Interrupted = c.ctx.Err() != nil
	return nil
}

func (c *command) Read(m Message, reply *Message) error {
	src := c.local.In
	if m.Stream != stdin {
		src = c.file(m.Stream)
	}
	const maxRead = 1 << 20
	buf := make([]byte, min(max(m.Count, 0), maxRead))
	n, err := src.Read(buf)
	reply.Data = buf[:n]
	if errors.Is(err, io.EOF) {
		reply.Ended, err = true, nil
	}
	return c.answer(reply, err)
}

func (c *command) output(stream int) io.Writer {
	if stream == stdout {
		return c.local.Out
	}
	return c.local.Err
}

func (c *command) Write(m Message, reply *Message) error {
	n, err := c.output(m.Stream).Write(m.Data)
	reply.Count, reply.Ended = int64(n), c.local.IsBrokenPipe(err)
	return c.answer(reply, err)
}

func (c *command) Sync(m Message, reply *Message) error {
	file, _ := c.output(m.Stream).(*os.File) // a nil one answers with an error
	return c.answer(reply, file.Sync())
}

func (c *command) Pipe(m Message, reply *Message) error {
	reply.Count, reply.Ended = c.local.Pipe(c.output(m.Stream))
	return c.answer(reply, nil)
}

// Stat is of standard input if there is no path.
func (c *command) Stat(m Message, reply *Message) error {
	var info fs.FileInfo
	var err error
	file, isFile := c.local.In.(*os.File)
	switch {
	case slices.Contains(c.local.Paths, m.Path):
		info, err = os.Stat(m.Path)
	case m.Path != "":
		err = fs.ErrPermission
	case isFile:
		info, err = file.Stat()
	}
	reply.Mode = uint32(fs.ModeIrregular)
	if info != nil {
		reply.Mode, reply.Count = uint32(info.Mode()), info.Size()
	}
	return c.answer(reply, err)
}

func (c *command) Open(m Message, reply *Message) error {
	if !slices.Contains(c.local.Paths, m.Path) {
		return c.answer(reply, fs.ErrPermission)
	}
	file, err := os.Open(m.Path)
	if err != nil {
		return c.answer(reply, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened++
	reply.Stream = stderr + c.opened
	c.files[reply.Stream] = file
	return c.answer(reply, nil)
}

func (c *command) Close(m Message, reply *Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	file := c.files[m.Stream]
	delete(c.files, m.Stream)
	return c.answer(reply, file.Close())
}

func (c *command) file(stream int) *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.files[stream]
}

func (c *command) closeFiles() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range c.files {
		_ = file.Close() // only read
	}
}
