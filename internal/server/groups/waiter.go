package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
)

// waiter takes the one answer to a request that waits for other members.
type waiter[Response any] chan outcome[Response]

type outcome[Response any] struct {
	response Response
	err      error
}

func newWaiter[Response any]() waiter[Response] { return make(waiter[Response], 1) }

// answer never blocks. It leaves w nil, and then does nothing.
func (w *waiter[Response]) answer(response Response, err error) {
	if *w != nil {
		*w <- outcome[Response]{response, err}
		*w = nil
	}
}

// wait calls abandon if the client goes first.
func (w waiter[Response]) wait(ctx context.Context, abandon func()) (response Response, err error) {
	select {
	case got := <-w:
		return got.response, got.err
	case <-ctx.Done():
		abandon()
		return response, kerr.CoordinatorNotAvailable
	}
}
