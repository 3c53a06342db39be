package recordio

import "errors"

// Format is the way a record is spelled on its line.
type Format int

const (
	// Lines is the value alone, or a key, a separator and the value.
	Lines Format = iota
	// JSON is an object with partition, offset, timestamp, key, value and headers.
	JSON
)

// noTimestamp is Kafka's timestamp for a record that has none.
const noTimestamp = -1

// String returns "lines" or "json".
func (f Format) String() string {
	if f == JSON {
		return "json"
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
	default:
		return errors.New("want lines or json")
	}
	return nil
}
