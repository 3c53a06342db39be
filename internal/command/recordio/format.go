package recordio

import "errors"

// Format is the way a record is spelled on its line.
type Format int

const (
	// Lines is the value alone, or a key, a separator and the value.
	Lines Format = iota
	// JSON is an object with partition, offset, timestamp, key, value and headers.
	JSON
	// Kcat is the object that kcat -J prints. It can only be read.
	Kcat
)

// noTimestamp is Kafka's timestamp for a record that has none.
const noTimestamp = -1

// String returns "lines", "json" or "kcat".
func (f Format) String() string {
	switch f {
	case JSON:
		return "json"
	case Kcat:
		return "kcat"
	}
	return "lines"
}

// UnmarshalText is the inverse of [Format.String].
func (f *Format) UnmarshalText(text []byte) error {
	switch string(text) {
	case "lines":
		*f = Lines
	case "json":
		*f = JSON
	case "kcat":
		*f = Kcat
	default:
		return errors.New("want lines or json, or for input kcat")
	}
	return nil
}
