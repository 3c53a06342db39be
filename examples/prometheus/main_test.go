package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"testing"

	"github.com/furrow/furrow/log/consumer"
)

func TestScrape(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var page []byte
	// By the second call, the first has been measured.
	calls := 0
	err = run(ctx, t.TempDir(), listener, func(ctx context.Context, _ consumer.Message) (err error) {
		calls++
		if calls == 2 {
			page, err = fetch(ctx, "http://"+listener.Addr().String()+"/metrics")
			if err == nil {
				stop()
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	const ofGroup = `\{messaging_consumer_group_name="billing",messaging_destination_name="orders",.*\} `
	for _, want := range []string{
		`furrow_topic_partitions\{messaging_destination_name="orders",messaging_system_name="furrow"\} 4`,
		`furrow_topic_partitions_failing\{.*\} 0`,
		`furrow_topic_size_bytes\{.*\} [1-9]\d+`,
		`furrow_topic_dropped_total\{.*\} 0`,
		`furrow_group_lag` + ofGroup + `[1-9]\d*`,
		`furrow_group_missed` + ofGroup + `0`,
		`furrow_consumer_dead_letters_total` + ofGroup + `0`,
		`furrow_consumer_oldest_age_seconds` + ofGroup + `\S+`,
		`messaging_client_sent_messages_total\{.*\} [1-9]\d*`,
		`messaging_client_consumed_messages_total` + ofGroup + `2`,
		`messaging_process_duration_seconds_count` + ofGroup + `1`,
	} {
		if !regexp.MustCompile(`(?m)^` + want + `$`).Match(page) {
			t.Errorf("no line matches %s", want)
		}
	}
	if t.Failed() {
		t.Logf("%s", page)
	}
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	page, err := io.ReadAll(response.Body)
	return page, errors.Join(err, response.Body.Close())
}
