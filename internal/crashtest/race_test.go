//go:build race

package crashtest

// The race detector is there for the interleavings, and is ten times slower.
const (
	defaultStates = 4000
	raceDetector  = true
)
