package access

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// RefusalError is one of Kafka's errors, with a reason that its code does not tell and that the client may see.
type RefusalError struct {
	Kafka  *kerr.Error
	Reason string
}

// Refuse returns a RefusalError whose reason is formatted as by [fmt.Sprintf].
func Refuse(kafka *kerr.Error, format string, args ...any) RefusalError {
	return RefusalError{kafka, fmt.Sprintf(format, args...)}
}

func (r RefusalError) Error() string { return r.Kafka.Message + ": " + r.Reason }

func (r RefusalError) Unwrap() error { return r.Kafka }
