package cli

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]*)$`)

// sizeUnits follows dd and head: K and KiB are 1024, KB is 1000.
var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

func parseSize(text string) (int64, error) {
	if m := sizeSyntax.FindStringSubmatch(strings.ToLower(text)); m != nil && sizeUnits[m[2]] != 0 {
		size, _ := new(big.Rat).SetString(m[1]) // the syntax admits only decimals
		size.Mul(size, big.NewRat(sizeUnits[m[2]], 1))
		if size.IsInt() && size.Num().IsInt64() {
			return size.Num().Int64(), nil
		}
	}
	return 0, errors.New("want a whole number of bytes, such as 4096, 64KiB, 1.5MiB or 100MB")
}

// exactSize spells n so that parseSize gives it back.
func exactSize(n int64) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return fmt.Sprintf("%d%s", n, unit)
}

func roughSize(n int64) string {
	size, unit := float64(n)/1024, "KiB"
	for _, larger := range []string{"MiB", "GiB", "TiB"} {
		if size < 1024 {
			break
		}
		size, unit = size/1024, larger
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}

func recordCount(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}
