package admin_test

import (
	"context"
	"log/slog"
	"os"
	"os/signal"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

func ExampleServe() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := log.Open("data", log.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()

	go func() {
		if err := admin.Serve(ctx, store, admin.Options{}); err != nil {
			slog.Error("the furrow command cannot reach the store", "err", err)
		}
	}()
	<-ctx.Done() // meanwhile, furrow backup data /mnt/backup/data works
}
