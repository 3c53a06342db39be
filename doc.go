// Package furrow is the root of Furrow, a partitioned commit log that lives
// inside a Go process and keeps its records in Kafka's file format.
//
// Programs import [github.com/furrow/furrow/log], and beside it:
//
//   - log/consumer runs handlers on a group's records, with many workers.
//   - log/schedule appends records later, or by a cron expression.
//   - log/quota limits a rate.
//   - log/admin has a status page, and lets the furrow command work on an open store.
//   - log/telemetry reports through OpenTelemetry.
//   - log/server serves a store to Kafka's clients.
//   - log/kafka forwards to a Kafka cluster, and consumes from one.
//   - log/logtest gives tests a simulated disk.
//
// The log's building blocks also work alone:
//
//   - segment reads one .log file and names the files around it.
//   - segment/batch encodes and decodes record batches.
//   - index builds and searches the sparse offset and time indexes.
//   - cache steers and measures the operating system's page cache.
//   - zerocopy sends part of a file without copying it through the process.
package furrow
