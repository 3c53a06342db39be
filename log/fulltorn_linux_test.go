package log_test

import (
	"os"
	"slices"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestAFullDiskOpensWithATornTail(t *testing.T) {
	st, disk := buildStore(t, 80), newSmallDisk(t)
	last := st.logs[len(st.logs)-1]
	files := st.files.with(last, slices.Concat(st.files[last], st.files[last][:40]))
	check(t, os.CopyFS(disk.store, os.DirFS(files.write(t))))
	disk.fillUp(t)
	for _, readOnly := range []bool{true, false} {
		_, p := reopen(t, disk.store, log.Options{ReadOnly: readOnly})
		wantLog(t, p, st.records)
	}
}
