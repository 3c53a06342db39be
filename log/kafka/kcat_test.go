package kafka_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/kafka"
)

// kcat is built on librdkafka, and so shares no code with either end.
func TestKcatReadsWhatWasForwarded(t *testing.T) {
	kcat, err := exec.LookPath("kcat")
	if err != nil && os.Getenv("FURROW_REQUIRE_KCAT") == "" {
		t.Skip("kcat is not installed")
	}
	check(t, err)
	r := newRig(t, log.Config{Partitions: 2})
	var want strings.Builder
	for codec := log.Uncompressed; codec <= log.Zstd; codec++ {
		first, err := r.topic.Partitions()[1].Append(oddRecords()...)
		check(t, err)
		opts := r.options()
		opts.Compression = codec
		check(t, kafka.Forward(patience(t), r.store, opts))
		for i, line := range []string{
			"-1 20:first without a time 1:v ",
			"1700000000123 -1: 0: ",
			"0 0: -1: ",
			"-1 1:k 1:v ",
			"5 1:k 1:v a=1,a=NULL,b=",
		} {
			fmt.Fprintf(&want, "1 %d %s\n", first+int64(i), line)
		}
	}
	cmd := exec.CommandContext(patience(t), kcat, "-F", os.DevNull, "-b", r.cluster.ListenAddrs()[0], "-X", "check.crcs=true",
		"-C", "-t", "t", "-o", "beginning", "-e", "-q", "-f", `%p %o %T %K:%k %S:%s %h\n`)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	if got, err := cmd.Output(); err != nil || string(got) != want.String() {
		t.Fatalf("kcat: %v %s\ngot:\n%s\nwant:\n%s", err, &complaints, got, &want)
	}
}
