package main

// A work is one job that several systems do in turn.
type work struct {
	name    string
	durable bool
	disk    bool     // needs Linux and a real device
	once    bool     // too long to repeat
	systems []system // the targets are about the first
	run     func(trial) figures
	targets []target
}

// A target compares Furrow's figure with the best of against.
type target struct {
	unit    string
	against []string
	bound   float64
	ceiling bool
}

// faster asks for so many times the speed of the best of against.
func faster(times float64, against ...string) target {
	return target{unit: "ns/record", against: against, bound: times}
}

// atMost asks for a figure no higher than bound times the best of against, or
// than bound itself when there is nobody to be against.
func atMost(bound float64, unit string, against ...string) target {
	return target{unit: unit, against: against, bound: bound, ceiling: true}
}
