package cli

import (
	"bufio"
	"context"
	"io"
	"strings"
)

func warn(stderr io.Writer, warnings []string) {
	for _, warning := range warnings {
		notify(stderr, escapedLine(warning))
	}
}

// canAsk reports whether a person sees a question and can answer it.
func canAsk(streams Streams) bool { return readsTerminal(streams.In) && writesTerminal(streams.Err) }

// agrees puts a question. Anything but yes is no, an interrupt included.
func agrees(ctx context.Context, streams Streams, question string) bool {
	notify(streams.Err, question+" [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(streams.In).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}
