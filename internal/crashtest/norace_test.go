//go:build !race

package crashtest

const (
	defaultStates = 30_000
	raceDetector  = false
)
