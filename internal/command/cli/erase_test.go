package cli_test

import (
	"strings"
	"testing"
)

func TestEraseAsksFirstAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "ada:Ockham Park\nalan:Hollymeade\nada:St James's Square\n\xff:Arlington\n", "--key-separator", ":")
	o.exits(0, "topics configure DIR t --partitions 2 --yes")
	o.exits(2, "erase DIR t", "KEY")
	o.exits(2, "erase DIR t --base64 ada", `"ada" is not base64`)
	o.exits(1, "erase DIR missing ada --yes", "missing")
	wantIn(t, o.needsConsent("erase DIR t ada --partition 1", "0 records"), "t 1 0")
	wantIn(t, o.needsConsent("erase DIR t ada nobody", "2 records of t", "2 keys", ".lost files"), "t 0 2", "t 1 0")
	o.prints("erase DIR t --base64 /w== --yes --json", `"removed":1`)
	wantConsumed(t, "Hollymeade\n", o.dir)
	for name, data := range o.files() {
		for _, erased := range []string{"Ockham", "James", "Arlington"} {
			if strings.Contains(data, erased) {
				t.Errorf("%s still holds %s", name, erased)
			}
		}
	}
}
