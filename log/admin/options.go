package admin

// Options holds the settings of this package's functions. The zero value is ready to use.
type Options struct{}
