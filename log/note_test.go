package log_test

import (
	"bytes"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestANoteLastsAsLongAsTheGroupsProgress(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	withClaim := func(use func(*log.Store, *log.Claim)) {
		s, err := log.Open(dir, log.Options{})
		check(t, err)
		topic, err := s.EnsureTopic("t", log.Config{})
		check(t, err)
		_, err = topic.Partitions()[0].Append(log.Record{})
		check(t, err)
		g, err := s.Group("g")
		check(t, err)
		claims, err := g.Claim(topic.Partitions()...)
		check(t, err)
		use(s, claims[0])
		check(t, s.Close())
	}
	note := bytes.Repeat([]byte{0, 255}, 1<<19)
	withClaim(func(_ *log.Store, c *log.Claim) {
		wantErr(t, c.SetNote(append(note, 0)), log.ErrTooLarge)
		check(t, c.SetNote(note))
		check(t, c.Commit(log.Progress{Offset: 1}))
	})
	withClaim(func(s *log.Store, c *log.Claim) {
		if !bytes.Equal(c.Note(), note) {
			t.Errorf("after a restart, the note has %d other bytes", len(c.Note()))
		}
		c.Release()
		wantErr(t, c.SetNote(nil), log.ErrClosed)
		check(t, s.DeleteGroup("g"))
	})
	withClaim(func(_ *log.Store, c *log.Claim) {
		if c.Note() != nil {
			t.Error("the note has outlasted its group")
		}
	})
}
