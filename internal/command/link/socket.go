package link

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
)

const (
	// SocketName is that of the socket in a store's directory.
	SocketName = "furrow.sock"

	// The socket is made in a directory that nobody else can enter, and moved out once it
	// shuts them out itself. The directory does not stay, since a broker would refuse it.
	stagingName = SocketName + ".new"

	// maxAddress is the longest path of a socket that every system takes.
	maxAddress = 103
)

// Listen replaces the socket in dir with one that only this user and root can reach. The
// caller has the store's lock, so any that is there was left by a crash. Closing the
// listener removes the socket.
func Listen(dir string) (net.Listener, error) {
	staging := filepath.Join(dir, stagingName)
	if err := os.RemoveAll(staging); err != nil {
		return nil, err
	}
	if err := makePrivateDir(staging); err != nil {
		return nil, err
	}
	var l *net.UnixListener
	err := withAddress(staging, func(address *net.UnixAddr) (err error) {
		l, err = net.ListenUnix("unix", address)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(staging))
	}
	l.SetUnlinkOnClose(false)
	staged, path := filepath.Join(staging, SocketName), filepath.Join(dir, SocketName)
	err = os.Chmod(staged, 0o600)
	if err == nil {
		err = os.Rename(staged, path)
	}
	err = errors.Join(err, os.RemoveAll(staging))
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return listener{l, sync.OnceValue(func() error { return errors.Join(os.Remove(path), l.Close()) })}, nil
}

// listener removes its socket only once, since a later one is somebody else's.
type listener struct {
	net.Listener
	close func() error
}

func (l listener) Close() error { return l.close() }

// Dial connects to the socket in dir.
func Dial(dir string) (conn net.Conn, err error) {
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	err = withAddress(dir, func(address *net.UnixAddr) (err error) {
		conn, err = net.Dial(address.Net, address.Name)
		return err
	})
	return conn, err
}

// withAddress calls use with an address of the socket in dir, however long its path.
func withAddress(dir string, use func(*net.UnixAddr) error) error {
	in := func(dir string) error { return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, SocketName)}) }
	if len(filepath.Join(dir, SocketName)) <= maxAddress {
		return in(dir)
	}
	return withShortPath(dir, in)
}
