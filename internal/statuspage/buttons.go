package statuspage

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/schedule"
)

// notices say what a button has done. A link can choose one, and cannot put words of its own on the page.
var notices = map[string]string{
	"pause":       "The group is paused.",
	"resume":      "The group has resumed.",
	"retry":       "The record is due now.",
	"redrive":     "The letter has been redriven.",
	"redrive-all": "The letters have been redriven.",
	"cancel":      "The entry is cancelled.",
}

// press does what a button says, and sends the browser back to where that was. The
// arguments are in the query, since a browser changes line ends in a form's fields.
func (h *handler) press(w http.ResponseWriter, req *http.Request, r *request) error {
	if !h.Buttons {
		return refusalError{http.StatusForbidden, "the buttons are off, so this page changes nothing"}
	}
	if err := h.origins.Check(req); err != nil {
		return refusalError{http.StatusForbidden, err.Error()}
	}
	back, err := url.ParseQuery(strings.TrimPrefix(r.query.Get("back"), "?"))
	if err != nil {
		return fmt.Errorf("%w: the page to go back to: %w", log.ErrInvalid, err)
	}
	button := r.query.Get("page")
	switch button {
	case "pause":
		err = h.changeGroup(r, (*log.Group).Pause)
	case "resume":
		err = h.changeGroup(r, (*log.Group).Resume)
	case "retry":
		err = h.retry(r)
	case "redrive":
		err = h.redriveOne(r)
	case "redrive-all":
		_, err = h.redrive(r, nil)
	case "cancel":
		err = h.cancel(r)
	default:
		err = fmt.Errorf("button %q: %w", button, log.ErrNotFound)
	}
	if err != nil {
		return err
	}
	back.Set("done", button)
	w.Header().Set("Location", "?"+back.Encode()) // http.Redirect would add the path, which may have lost its prefix
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (h *handler) changeGroup(r *request, change func(*log.Group) error) error {
	g, err := h.storedGroup(r.query.Get("group"))
	if err != nil {
		return err
	}
	defer h.meter.expire(g.Name())
	return change(g)
}

func (h *handler) retry(r *request) error {
	p, offset, err := r.position(h.store)
	if err != nil {
		return err
	}
	return h.changeGroup(r, func(g *log.Group) error { return g.RetryNow(p, offset) })
}

func (h *handler) redriveOne(r *request) error {
	p, offset, err := r.position(h.store)
	if err != nil {
		return err
	}
	moved, err := h.redrive(r, func(l consumer.Letter) bool { return l.Partition == p.ID() && l.Offset == offset })
	if err == nil && moved == 0 {
		return fmt.Errorf("%w: the letter at offset %d of %s has been redriven already, or is gone", log.ErrConflict, offset, p)
	}
	return err
}

func (h *handler) redrive(r *request, choose func(consumer.Letter) bool) (moved int, err error) {
	const patience = 30 * time.Second
	t, err := h.store.Topic(r.query.Get("topic"))
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	moved, err = consumer.Redrive(ctx, t, consumer.RedriveOptions{Choose: choose})
	if err != nil {
		return moved, fmt.Errorf("%w; %d moved, and none moves twice if you try again", err, moved)
	}
	return moved, nil
}

func (h *handler) cancel(r *request) error {
	scheduler, err := schedule.Open(h.store, schedule.Options{})
	if err != nil {
		return err
	}
	return scheduler.Cancel(r.query.Get("id"))
}
