package cli

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/recordio"
)

// requireArgs accepts a command line that starts with the named arguments.
func requireArgs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		}
		for i, name := range names {
			if args[i] == "" {
				return fmt.Errorf("%s is empty", name)
			}
		}
		return nil
	}
}

// exactArgs accepts the named arguments and no others.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return requireArgs(names...)(cmd, args)
	}
}

// givenAmong returns those of the flags named that are on the command line.
func givenAmong(cmd *cobra.Command, names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !cmd.Flags().Changed(name) })
}

// refuseEmpty catches a shell variable that is not set, in any of the flags named.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range givenAmong(cmd, names...) {
		if cmd.Flag(name).Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// parseAddress reads HOST:PORT, in which HOST may be empty.
func parseAddress(text string) (host string, port uint16, ok bool) {
	host, digits, err := net.SplitHostPort(text)
	n, badPort := strconv.ParseUint(digits, 10, 16)
	return host, uint16(n), err == nil && badPort == nil
}

// parseKey returns the key that an argument stands for, which is never nil.
func parseKey(arg string, isBase64 bool) ([]byte, error) {
	if !isBase64 {
		return []byte(arg), nil
	}
	key, err := base64.StdEncoding.DecodeString(arg)
	if err != nil {
		return nil, usageError{fmt.Errorf("the key %q is not base64: %w", arg, err)}
	}
	return key, nil
}

// formatFlag is how records are spelled.
type formatFlag struct {
	*recordio.Format
	names []string
}

func (f formatFlag) Set(text string) error {
	if text == recordio.Kcat.String() && !slices.Contains(f.names, text) {
		return errors.New("want lines or json; kcat is for produce to read")
	}
	return f.UnmarshalText([]byte(text))
}

func (formatFlag) Type() string        { return "NAME" }
func (f formatFlag) choices() []string { return f.names }

// wordFlag is one of a few words.
type wordFlag struct {
	words []string
	value string
}

func (f *wordFlag) Set(text string) error {
	if !slices.Contains(f.words, text) {
		return errors.New("want one of " + strings.Join(f.words, ", "))
	}
	f.value = text
	return nil
}

func (f *wordFlag) String() string    { return f.value }
func (*wordFlag) Type() string        { return "NAME" }
func (f *wordFlag) choices() []string { return f.words }

// numberFlag is a decimal flag with a range. The stock integer flags would read
// 010 as eight.
type numberFlag struct {
	minValue, maxValue int64
	value              int64
	given              bool
}

func (f *numberFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil && f.minValue <= n && n <= f.maxValue:
		f.value, f.given = n, true
		return nil
	case f.maxValue == math.MaxInt64:
		return fmt.Errorf("want a whole number, %d or more", f.minValue)
	}
	return fmt.Errorf("want a whole number from %d to %d", f.minValue, f.maxValue)
}

func (f *numberFlag) String() string { return strconv.FormatInt(f.value, 10) }
func (*numberFlag) Type() string     { return "N" }

func registerPartition(cmd *cobra.Command, f *numberFlag) {
	f.maxValue = math.MaxInt32
	cmd.Flags().Var(f, "partition", "only this partition")
}

// sizeFlag is a number of bytes with a range.
type sizeFlag numberFlag

func (f *sizeFlag) Set(text string) error {
	n, err := parseSize(text)
	if err != nil {
		return err
	}
	if n < f.minValue && f.maxValue == math.MaxInt64 {
		return fmt.Errorf("want a size of %s or more", exactSize(f.minValue))
	} else if n < f.minValue || n > f.maxValue {
		return fmt.Errorf("want a size from %s to %s", exactSize(f.minValue), exactSize(f.maxValue))
	}
	f.value, f.given = n, true
	return nil
}

func (f *sizeFlag) String() string { return exactSize(f.value) }
func (*sizeFlag) Type() string     { return "SIZE" }

// ageFlag is a length of time above zero.
type ageFlag time.Duration

func (f *ageFlag) Set(text string) error {
	age, ok := parseAge(text)
	if !ok || age <= 0 {
		return errors.New("want a time above zero with its unit, such as 500ms, 90s, 12h or 7d")
	}
	*f = ageFlag(age)
	return nil
}

func (f *ageFlag) String() string { return exactAge(time.Duration(*f)) }
func (*ageFlag) Type() string     { return "AGE" }

// separatorFlag is the text between key and value on a line.
type separatorFlag string

func (f *separatorFlag) Set(text string) error {
	if text == "" || strings.Contains(text, "\n") {
		return errors.New("want at least one character, and no newline")
	}
	// A tab is the commonest separator and the hardest to type in a shell.
	if text == `\t` {
		text = "\t"
	}
	*f = separatorFlag(text)
	return nil
}

func (f *separatorFlag) String() string { return string(*f) }
func (*separatorFlag) Type() string     { return "S" }

// formatFlags say how records are spelled, for input and output alike.
type formatFlags struct {
	format    recordio.Format
	separator separatorFlag
}

func (f *formatFlags) registerForInput(cmd *cobra.Command) {
	cmd.Flags().Var(formatFlag{&f.format, []string{"lines", "json", "kcat"}}, "format",
		"lines (a value a line), json (an object a line) or kcat (what kcat -J prints)")
	cmd.Flags().Var(&f.separator, "key-separator", `split each line into key and value at the first S ('\t' is a tab)`)
}

func (f *formatFlags) registerForOutput(cmd *cobra.Command) {
	cmd.Flags().Var(formatFlag{&f.format, []string{"lines", "json"}}, "format", "lines (a value a line) or json (an object a line)")
	cmd.Flags().Var(&f.separator, "key-separator", `print the key and S before each value ('\t' is a tab)`)
}

func (f *formatFlags) writerOptions(dst io.Writer) recordio.WriterOptions {
	return recordio.WriterOptions{Format: f.format, KeySeparator: string(f.separator), Escape: writesTerminal(dst)}
}

func (f *formatFlags) check() error {
	if f.format != recordio.Lines && f.separator != "" {
		return usageError{errors.New("--key-separator goes with --format lines; JSON has a key field")}
	}
	return nil
}
