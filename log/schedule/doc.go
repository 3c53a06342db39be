// Package schedule appends records to topics later: at a time, or again and again by
// a cron expression. A record never arrives early, and arrives exactly once, whatever
// crashes in between.
//
// Pending entries are kept in the store, in the topic "furrow.schedule", and not in
// memory. [Scheduler.Add] stores them, and [Scheduler.Run] delivers them. From then on
// they are ordinary records, for package consumer or any other reader.
package schedule
