package log_test

import (
	"context"
	"fmt"
	"os"

	"github.com/furrow/furrow/log"
)

func ExampleStore_Backup() {
	store, cleanup := scratchStore()
	defer cleanup()
	dir := must(os.MkdirTemp("", "backup"))
	defer os.RemoveAll(dir)
	p := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]

	// The second backup copies only what is new.
	for _, order := range []string{"tea", "jam"} {
		must(p.Append(log.Record{Value: []byte(order)}))
		fmt.Printf("%+v\n", must(store.Backup(context.Background(), dir, log.BackupOptions{})))
	}

	backup := must(log.Open(dir, log.Options{ReadOnly: true}))
	defer backup.Close()
	fmt.Println(must(backup.Topic("orders")).Partitions()[0].Bounds())
	// Output:
	// {Copied:71 Kept:0}
	// {Copied:71 Kept:71}
	// 0 2
}
