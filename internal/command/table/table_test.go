package table_test

import (
	"testing"

	"github.com/furrow/furrow/internal/command/table"
)

func TestColumnsLineUpOnATerminal(t *testing.T) {
	groups := table.New("GROUP", ">LAG", "NOTE")
	groups.Add("請求書", 7, "wide")
	groups.Add("e\u0301", 12345, "")
	groups.Add("a\x1b", -1, "escaped")
	const want = "" +
		"GROUP     LAG  NOTE\n" +
		"請求書      7  wide\n" +
		"e\u0301       12345\n" +
		`a\x1b      -1  escaped` + "\n"
	if got := groups.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
