package admin

// Options holds the settings of this package's functions. The zero value is ready to use.
type Options struct {
	// Buttons lets the page of [Handler] pause and resume groups, retry records, redrive dead
	// letters and cancel scheduled entries. They take only a POST from the page's own origin,
	// and are left out for a read-only store. The default is a page that changes nothing.
	Buttons bool

	// Failures gives the page of [Handler] the errors of records that wait for another attempt.
	// The default is none, since the store keeps an error only in a dead letter.
	Failures *Failures
}
