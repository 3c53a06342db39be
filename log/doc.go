// Package log is an embedded, partitioned commit log whose files are Kafka's.
//
// A [Store] is a directory of topics. A [Topic] is a set of partitions, and
// routes records among them by key. A [Partition] is one ordered log, in which
// each [Record] has an offset. Any number of goroutines may append and read at
// once; one process at a time may write, and any number may open the store
// read-only beside it.
//
// An append is atomic: after any crash it is whole or absent. By default it is
// on disk when it returns; [SyncMode] trades that for speed. Every read but
// CopyTo checks the batch's checksum, and damage is an error that names the
// offsets lost, never a silent gap.
//
// Around that core:
//
//   - [Store.Update] commits appends to several partitions together.
//   - A [Producer] batches single records in the background.
//   - A [Group] remembers how far its readers have got. Package
//     [github.com/furrow/furrow/log/consumer] runs handlers on one.
//   - [Store.Backup], [Partition.AppendBatches] and [OpenWhenFree] give a second
//     copy, a mirror and a standby.
//
// Other packages build on it:
//
//   - [github.com/furrow/furrow/log/schedule] appends records later, or by cron.
//   - [github.com/furrow/furrow/log/admin] has a status page, and lets the furrow
//     command work on an open store.
//   - [github.com/furrow/furrow/log/server] serves a store to Kafka's clients.
//   - [github.com/furrow/furrow/log/telemetry] reports through OpenTelemetry.
//   - [github.com/furrow/furrow/log/logtest] gives tests a simulated disk.
//
// To use the package beside the standard library's, name one of them:
//
//	import (
//		"log"
//
//		furrow "github.com/furrow/furrow/log"
//	)
package log
