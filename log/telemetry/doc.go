// Package telemetry reports on a store and its consumers through OpenTelemetry,
// and carries trace context from an append to its handler in the record's headers.
//
// [Telemetry.ObserveStore] and [Telemetry.ObserveConsumer] read their figures when
// metrics are collected, and add nothing to an append or a fetch. [Telemetry.Append],
// [Telemetry.Handler] and [Telemetry.BatchHandler] make the spans and metrics of the
// messaging semantic conventions, version 1.45.0.
//
// No metric names a partition, so series grow only with topics and groups. The
// package uses OpenTelemetry's API alone: the program chooses the SDK and exporters.
package telemetry
