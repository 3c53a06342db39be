package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

// deliver posts each webhook to its tenant's URL, until ctx ends.
func (q *queue) deliver(ctx context.Context, transport http.RoundTripper, urls map[string]string) error {
	member, err := consumer.Join(q.jobs.Store(), "senders", q.jobs.Name())
	if err != nil {
		return err
	}
	opts := consumer.Options{
		Workers:    64,
		Order:      consumer.ByKey,
		Window:     consumer.Window{Waiting: 1_000_000},
		Timeout:    10 * time.Second,
		Drain:      5 * time.Second,
		Retry:      consumer.Retry{Attempts: 12, Delay: time.Second, MaxDelay: 10 * time.Minute, Jitter: 0.2, CountCrashes: true},
		DeadLetter: q.dead,
		OnFailure:  func(err *consumer.HandlerError) { slog.Warn("not delivered", "error", err) },
	}
	err = consumer.Run(ctx, member, opts, func(ctx context.Context, m consumer.Message) error {
		return post(ctx, transport, urls[string(m.Key)], m)
	})
	return errors.Join(err, member.Close())
}

// post uses no http.Client, which would follow a redirect without the body.
func post(ctx context.Context, transport http.RoundTripper, url string, m consumer.Message) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(m.Value))
	if err != nil {
		return consumer.Permanent(err)
	}
	for _, h := range m.Headers {
		req.Header.Set(h.Key, string(h.Value))
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	refusal := errors.New(resp.Status)
	wait, asked := retryAfter(resp.Header.Get("Retry-After"))
	switch code := resp.StatusCode; {
	case code < 300:
		return nil
	case asked:
		return consumer.RetryAfter(refusal, min(wait, time.Hour))
	case code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests:
		return consumer.Permanent(refusal)
	}
	return refusal
}

func retryAfter(header string) (wait time.Duration, ok bool) {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(header)
	return time.Until(date), err == nil
}
