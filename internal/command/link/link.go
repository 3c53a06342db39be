// Package link connects the furrow command to a program that has a store open.
//
// The program carries the command line out, and calls back for all that is the command's:
// its standard streams, its files and its interrupt. So the program never holds a
// terminal or a pipe, and reads only what the command's user may.
//
// The program speaks first, with one line that names the protocol and its version of
// Furrow. After that the connection carries net/rpc, with the command as the server.
package link

import (
	"runtime/debug"
	"time"
)

const (
	// protocol goes up with any change that the other side could misread.
	protocol = 1

	// greeting has the protocol and the version. It is the same in every protocol.
	greeting = "furrow %d %q\n"
)

// Request is a command line, and what it means where it was typed.
type Request struct {
	Command []string             // the subcommand's names, such as groups and reset
	Args    []string             // its flags and arguments
	Times   map[string]time.Time // by flag, as the command's clock and zone have them
	Dir     string               // the working directory, or empty if it has none
	Version string               // set by [Call]

	Terminal    [3]bool // which standard streams are terminals
	RegularFile [3]bool // and which are files on disk
}

// Result is how an operation has ended.
type Result struct {
	Error string // empty for success
	Usage bool   // the error is wrong usage
}

// The standard streams' numbers. Files that are opened get higher ones.
const (
	stdin = iota
	stdout
	stderr
)

// Message is the argument or the reply of a call. Each uses a few of its fields.
type Message struct {
	Stream int
	Path   string
	Data   []byte
	Count  int64
	Mode   uint32

	Error       string
	Op          string // with Path, if the error is an [fs.PathError]
	Ended       bool   // of the input, or of the output's reader
	Interrupted bool
}

// Version returns that of Furrow in this executable, as the go command has recorded it.
func Version() string {
	const module = "github.com/furrow/furrow"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
