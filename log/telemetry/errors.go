package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log"
)

var errPanic = errors.New("the handler panicked")

// errorTypes are all values of error.type, besides _OTHER. The first match counts.
var errorTypes = []struct {
	err  error
	name string
}{
	{errPanic, "panic"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{log.ErrFailed, "failed"},
	{log.ErrFull, "full"},
	{log.ErrCorrupt, "corrupt"},
	{log.ErrTooLarge, "too_large"},
	{log.ErrConflict, "conflict"},
	{log.ErrInvalid, "invalid"},
	{log.ErrReadOnly, "read_only"},
	{log.ErrClosed, "closed"},
}

// markFailed records err in span, and returns its error.type.
func markFailed(span trace.Span, err error) attribute.KeyValue {
	errorType := semconv.ErrorTypeOther
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			errorType = semconv.ErrorTypeKey.String(known.name)
			break
		}
	}
	if span.IsRecording() {
		span.SetAttributes(errorType)
		span.SetStatus(codes.Error, err.Error())
	}
	return errorType
}
