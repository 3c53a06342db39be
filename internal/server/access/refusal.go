package access

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Refusal is one of Kafka's errors, with a reason that its code does not tell and that the client may see.
type Refusal struct {
	Kafka  *kerr.Error
	Reason string
}

// Refuse returns a Refusal whose reason is formatted as by [fmt.Sprintf].
func Refuse(kafka *kerr.Error, format string, args ...any) Refusal {
	return Refusal{kafka, fmt.Sprintf(format, args...)}
}

func (r Refusal) Error() string { return r.Kafka.Message + ": " + r.Reason }

func (r Refusal) Unwrap() error { return r.Kafka }
