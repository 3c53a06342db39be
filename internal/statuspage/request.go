package statuspage

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
)

// request is what has been asked for, and how much work it has taken.
type request struct {
	ctx      context.Context
	query    url.Values
	now      func() time.Time
	deadline time.Time
	bytes    int // of the records read
}

// spent reports whether the request has done its share. Ask only after a step of work,
// so that each request gets further than the last.
func (r *request) spent() bool {
	return r.bytes >= workBytes || r.ctx.Err() != nil || r.now().After(r.deadline)
}

func (r *request) charge(rec log.Record) {
	const perField = 32
	r.bytes += perField + len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		r.bytes += perField + len(h.Key) + len(h.Value)
	}
}

func (r *request) has(param string) bool { return r.query.Get(param) != "" }

// number returns a parameter that is not negative, or otherwise if it is absent.
func (r *request) number(param string, otherwise int64) (int64, error) {
	if !r.has(param) {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(r.query.Get(param)), 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%w: %s %q is not a number from 0 up", log.ErrInvalid, param, r.query.Get(param))
	}
	return n, nil
}

// index is number for a position among n things. Beyond them it returns n.
func (r *request) index(param string, n int) (int, error) {
	i, err := r.number(param, 0)
	return int(min(i, int64(n))), err
}

// with returns a link to this page, with some parameters replaced.
func (r *request) with(pairs ...any) string {
	query := maps.Clone(r.query)
	query.Del("done")
	return encode(query, pairs)
}

// link returns a link to a page, with parameters as pairs of name and value.
func link(page string, pairs ...any) string { return encode(url.Values{"page": {page}}, pairs) }

func encode(query url.Values, pairs []any) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	return "?" + query.Encode()
}

// pager leads through a table that has several pages.
type pager struct {
	First, Last, Total int64
	Previous, Next     string
}

// pageOf returns the rows from the one that a parameter names.
func pageOf[T any](r *request, param string, all []T) ([]T, pager, error) {
	first, err := r.index(param, len(all))
	next := min(first+pageRows, len(all))
	p := pager{First: int64(first) + 1, Last: int64(next), Total: int64(len(all))}
	if first > 0 {
		p.Previous = r.with(param, max(first-pageRows, 0))
	}
	if next < len(all) {
		p.Next = r.with(param, next)
	}
	return all[first:next], p, err
}

// partitionIn returns the partition that the request names, which it need not if there is only one.
func (r *request) partitionIn(t *log.Topic) (*log.Partition, error) {
	if !r.has("partition") {
		if all := t.Partitions(); len(all) == 1 {
			return all[0], nil
		}
		return nil, fmt.Errorf("%w: topic %q has several partitions, so an offset needs one", log.ErrInvalid, t.Name())
	}
	id, err := r.index("partition", 1<<31-1)
	if err != nil {
		return nil, err
	}
	return t.Partition(id)
}

// position returns the partition and the offset of the record that the request names.
func (r *request) position(s *log.Store) (*log.Partition, int64, error) {
	t, err := s.Topic(r.query.Get("topic"))
	if err != nil {
		return nil, 0, err
	}
	p, err := r.partitionIn(t)
	if err != nil {
		return nil, 0, err
	}
	if !r.has("offset") {
		return nil, 0, fmt.Errorf("%w: the offset is missing", log.ErrInvalid)
	}
	offset, err := r.number("offset", 0)
	return p, offset, err
}
