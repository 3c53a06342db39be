// Package segment reads a segment: a .log file of record batches, named after
// its base offset, as Furrow and Kafka both write them.
package segment

import (
	"fmt"
	"strconv"
	"strings"
)

// The suffixes of a segment's files.
const (
	Log       = ".log"
	Index     = ".index"
	TimeIndex = ".timeindex"
)

const nameDigits = 20

// Name returns the name of one of the files of the segment that starts at
// base. Names sort as their offsets do.
func Name(base int64, suffix string) string {
	return fmt.Sprintf("%0*d%s", nameDigits, base, suffix)
}

// ParseName undoes [Name]. The suffix runs from the first dot, so it may be
// something like ".log.deleted".
func ParseName(name string) (base int64, suffix string, ok bool) {
	if strings.IndexByte(name, '.') != nameDigits {
		return 0, "", false
	}
	digits, err := strconv.ParseUint(name[:nameDigits], 10, 63)
	if err != nil {
		return 0, "", false
	}
	return int64(digits), name[nameDigits:], true
}
