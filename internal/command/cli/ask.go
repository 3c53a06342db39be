package cli

import (
	"bufio"
	"context"
	"errors"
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

// askConsent returns nil if a person accepts the warnings just shown.
func askConsent(ctx context.Context, streams Streams) error {
	if !canAsk(streams) {
		return errors.New("nothing was changed; there is no terminal to ask on, so give --yes to go ahead")
	}
	if !agrees(ctx, streams, "Go ahead?") {
		return errors.New("nothing was changed")
	}
	return nil
}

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
