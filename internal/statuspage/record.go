package statuspage

import (
	"fmt"
	"net/http"
	"time"

	"github.com/furrow/furrow/log"
)

// row is what is shown of a record. It keeps none of the record's memory.
type row struct {
	Topic      string
	Partition  int
	Offset     int64
	Time       time.Time
	Key, Value excerpt
	Letter     *letter // nil unless it is a dead letter
}

func rowOf(topic string, p *log.Partition, rec log.Record, limit int) row {
	return row{topic, p.ID(), rec.Offset, rec.Time, excerptOf(rec.Key, limit), excerptOf(rec.Value, limit), letterOf(rec)}
}

type recordPage struct {
	Row         row
	SameKey     string // the link to the records with its key
	Headers     []headerRow
	MoreHeaders int64
}

type headerRow struct{ Key, Value excerpt }

func (h *handler) record(r *request) (page recordPage, err error) {
	const maxHeaders, headerBytes, linkedKeyBytes = 100, 2 << 10, 1 << 10
	p, rec, err := h.namedRecord(r)
	if err != nil {
		return page, err
	}
	topic := r.query.Get("topic")
	page.Row = rowOf(topic, p, rec, fullBytes)
	if len(rec.Key) > 0 && len(rec.Key) <= linkedKeyBytes {
		page.SameKey = searchByKey(topic, rec.Key)
	}
	for _, header := range rec.Headers[:min(len(rec.Headers), maxHeaders)] {
		page.Headers = append(page.Headers, headerRow{excerptOf([]byte(header.Key), rowBytes), excerptOf(header.Value, headerBytes)})
	}
	page.MoreHeaders = int64(len(rec.Headers) - len(page.Headers))
	return page, nil
}

func (h *handler) namedRecord(r *request) (*log.Partition, log.Record, error) {
	p, offset, err := r.position(h.store)
	if err != nil {
		return nil, log.Record{}, err
	}
	rec, err := p.Get(offset)
	return p, rec, err
}

// download sends a whole key or value, as a file that no browser opens by itself.
func (h *handler) download(w http.ResponseWriter, r *request) error {
	p, rec, err := h.namedRecord(r)
	if err != nil {
		return err
	}
	part, data := "value", rec.Value
	if r.query.Get("part") == "key" {
		part, data = "key", rec.Key
	}
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%d.%s"`, p, rec.Offset, part))
	send(w, http.StatusOK, "application/octet-stream", data)
	return nil
}
