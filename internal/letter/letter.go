// Package letter lets package consumer store a dead letter that is over the limits
// which package log sets for users. The record was accepted once, and to refuse it
// now would stop its group for good.
package letter

import "github.com/furrow/furrow/segment/batch"

// Appender durably stores rec in p, whatever MaxAppendBytes and MaxUpdateBytes are.
// If finish is not nil, it runs in a transaction that includes the record.
//
// Partition and Tx stand for package log's types, which cannot be named from here.
type Appender[Partition, Tx any] func(p *Partition, rec batch.Record, finish func(*Tx) error) error

var registered any // an Appender

// Register is called once, while package log is initialized.
func Register[Partition, Tx any](a Appender[Partition, Tx]) { registered = a }

// Append calls the registered [Appender].
func Append[Partition, Tx any](p *Partition, rec batch.Record, finish func(*Tx) error) error {
	return registered.(Appender[Partition, Tx])(p, rec, finish)
}
