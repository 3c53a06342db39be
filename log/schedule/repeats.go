package schedule

import (
	"errors"
	"hash/maphash"

	"github.com/furrow/furrow/log"
)

// repeats knows which IDs the log may have more than once. An entry with any other ID has
// not been replaced or cancelled, which saves a lookup that costs more than the rest of its
// delivery. It reads the log a little for each batch, and is of use once it has caught up.
type repeats struct {
	reader         *log.Reader
	seed           maphash.Seed
	seen, repeated bloom
	room           int // for more IDs in seen
}

func newRepeats(p *log.Partition, from, end int64) *repeats {
	const minWords, maxWords, idsPerWord = 32 << 10, 1 << 20, 16
	words := int(min(max((end-from)/4, minWords), maxWords))
	return &repeats{
		reader: p.NewReader(from, log.ReadOptions{Reuse: true}), seed: maphash.MakeSeed(),
		seen: make(bloom, words), repeated: make(bloom, words/4), room: words * idsPerWord,
	}
}

// advance reads about as much as so many lookups would cost, and reports whether it has
// reached end.
func (r *repeats) advance(end int64, lookups int) (bool, error) {
	const bytesPerLookup = 16 << 10
	for budget := int64(lookups) * bytesPerLookup; budget > 0 && r.reader.Offset() < end; {
		recs, err := r.reader.Poll()
		if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Offset < gone.Start {
			r.reader.SetOffset(gone.Start)
		} else if err != nil {
			return false, err
		}
		for i := range recs {
			r.note(&recs[i])
			budget -= sizeOf(&recs[i])
		}
	}
	return r.reader.Offset() >= end, nil
}

func (r *repeats) note(rec *log.Record) {
	kind := kindOf(rec)
	if rec.Key == nil || kind != kindEntry && kind != kindCancelled {
		return
	}
	// What the keeper writes supersedes only an entry that the index has finished with.
	d := newDecoder(rec, kindEntry)
	byKeeper := kind == kindEntry && d.entryRef(rec).origin != rec.Offset
	hash := maphash.Bytes(r.seed, rec.Key)
	if !byKeeper && r.seen.has(hash) {
		r.repeated.add(hash)
	}
	r.seen.add(hash)
	r.room--
}

func (r *repeats) mayHave(id string) bool { return r.repeated.has(maphash.String(r.seed, id)) }

// bloom is a Bloom filter that sets three bits of one word.
type bloom []uint64

func (b bloom) place(hash uint64) (word *uint64, bits uint64) {
	return &b[hash>>18%uint64(len(b))], 1<<(hash%64) | 1<<(hash>>6%64) | 1<<(hash>>12%64)
}

func (b bloom) add(hash uint64) {
	word, bits := b.place(hash)
	*word |= bits
}

func (b bloom) has(hash uint64) bool {
	word, bits := b.place(hash)
	return *word&bits == bits
}
