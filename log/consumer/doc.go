// Package consumer reads topics as a member of a group, which remembers how far
// it has got.
//
// [Join] makes a [Member], and [Run] hands its records to a function. Fetching,
// handling and committing overlap, and many workers can share one partition in
// the [Order] that the work needs. However records finish, the committed offset
// never passes one that has not been handled.
//
// Delivery is at least once. A handler whose effects are appends to the same
// store gets exactly once with [Message.Commit].
//
// [RunBatches] hands over many records at a time, and [Member.Fetch] serves a
// loop of the caller's own.
package consumer
