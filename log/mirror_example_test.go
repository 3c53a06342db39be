package log_test

import (
	"bytes"
	"fmt"

	"github.com/furrow/furrow/log"
)

func ExamplePartition_AppendBatches() {
	here, cleanupHere := scratchStore()
	defer cleanupHere()
	there, cleanupThere := scratchStore()
	defer cleanupThere()
	source := must(here.EnsureTopic("orders", log.Config{})).Partitions()[0]
	mirror := must(there.EnsureTopic("orders", log.Config{})).Partitions()[0]
	must(source.Append(log.Record{Value: []byte("placed")}, log.Record{Value: []byte("paid")}))

	var connection bytes.Buffer
	must(source.CopyTo(&connection, log.Oldest, 1<<20))
	fmt.Println("the mirror ends at", must(mirror.AppendBatches(&connection)))
	fmt.Printf("%s\n", must(mirror.Get(1)).Value)
	// Output:
	// the mirror ends at 2
	// paid
}
