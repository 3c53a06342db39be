package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/rpc"
)

var (
	// ErrBrokenPipe means that the reader of the command's output has gone.
	ErrBrokenPipe = errors.New("broken pipe")

	errCommandGone = errors.New("the command has gone away")
)

// Session is the program's end of one command. It is safe for concurrent use.
type Session struct {
	Request
	In, Out, Err *Stream

	client    *rpc.Client
	interrupt context.CancelFunc
}

func (s *Session) stream(id int) *Stream {
	return &Stream{session: s, id: id, Terminal: s.Terminal[id], RegularFile: s.RegularFile[id]}
}

// call never passes on the connection's error, which could be taken for the end of a file.
func (s *Session) call(method string, m Message) (reply Message, err error) {
	if err := s.client.Call("Command."+method, m, &reply); err != nil {
		s.interrupt()
		return Message{}, errCommandGone
	}
	if reply.Interrupted {
		s.interrupt()
	}
	switch {
	case reply.Op != "":
		err = &fs.PathError{Op: reply.Op, Path: reply.Path, Err: errors.New(reply.Error)}
	case reply.Error != "":
		err = errors.New(reply.Error)
	}
	return reply, err
}

// Stat is [os.Stat] in the command's process. Only the size and the mode are known.
func (s *Session) Stat(path string) (fs.FileInfo, error) {
	reply, err := s.call("Stat", Message{Path: path})
	return fileInfo{size: reply.Count, mode: fs.FileMode(reply.Mode)}, err
}

// Open is [os.Open] in the command's process.
func (s *Session) Open(path string) (io.ReadCloser, error) {
	reply, err := s.call("Open", Message{Path: path})
	if err != nil {
		return nil, err
	}
	return &Stream{session: s, id: reply.Stream}, nil
}

type fileInfo struct {
	fs.FileInfo
	size int64
	mode fs.FileMode
}

func (i fileInfo) Size() int64       { return i.size }
func (i fileInfo) Mode() fs.FileMode { return i.mode }
func (i fileInfo) IsDir() bool       { return i.mode.IsDir() }

// Stream is a standard stream or an open file of the command's. Each method returns
// once the command has done what it says. It is safe for concurrent use.
type Stream struct {
	Terminal, RegularFile bool

	session *Session
	id      int
}

func (s *Stream) Read(p []byte) (int, error) {
	reply, err := s.session.call("Read", Message{Stream: s.id, Count: int64(len(p))})
	if reply.Ended {
		err = io.EOF
	}
	return copy(p, reply.Data), err
}

func (s *Stream) Write(p []byte) (int, error) {
	reply, err := s.session.call("Write", Message{Stream: s.id, Data: p})
	if reply.Ended {
		err = fmt.Errorf("write: %w", ErrBrokenPipe)
	}
	return int(reply.Count), err
}

// Sync syncs an output that is a regular file.
func (s *Stream) Sync() error {
	_, err := s.session.call("Sync", Message{Stream: s.id})
	return err
}

// Close closes a file from [Session.Open].
func (s *Stream) Close() error {
	_, err := s.session.call("Close", Message{Stream: s.id})
	return err
}

// Stat is for standard input, and tells what [Session.Stat] does.
func (s *Stream) Stat() (fs.FileInfo, error) { return s.session.Stat("") }

// Pipe is [Local.Pipe] of an output. Once the command has gone, nothing counts as read.
func (s *Stream) Pipe() (unread int64, gone bool) {
	reply, err := s.session.call("Pipe", Message{Stream: s.id})
	if err != nil {
		return math.MaxInt64, true
	}
	return reply.Count, reply.Ended
}
