package groups

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
)

// code returns Kafka's code for the outcome of a request about a group. The responses have no
// room for a message, so it logs any cause that the code does not tell.
func (c *Coordinator) code(group string, err error) int16 {
	if err == nil {
		return 0
	}
	if kafka, bare := err.(*kerr.Error); bare { //nolint:errorlint // a wrapped one has a cause to log
		return kafka.Code
	}
	if !errors.Is(err, log.ErrClosed) {
		c.warnings.Do(func() { c.logger.Warn("refused a Kafka client's request about a group", "group", group, "error", err) })
	}
	switch {
	case errors.Is(err, log.ErrInvalid):
		return kerr.InvalidGroupID.Code
	case errors.Is(err, log.ErrClosed), errors.Is(err, log.ErrFull), errors.Is(err, log.ErrFailed):
		return kerr.CoordinatorNotAvailable.Code // the only kind of failure after which Java's consumer tries again
	default:
		return access.Code(err)
	}
}
