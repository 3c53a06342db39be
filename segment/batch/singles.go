package batch

// ReadSingles is a faster way through what single appends leave: batches of one
// record, uncompressed, without headers and outside any transaction. It checks and
// decodes those that data starts with into recs, and returns how many, and the
// bytes that they take. The first must be at offset, and the others follow on.
//
// It stops at any other batch, one that is damaged or incomplete included, and
// leaves that to [Batch.Check] and [Decoder.Reset]. Call it only between batches.
func (d *Decoder) ReadSingles(recs []Record, data []byte, offset int64) (n, size int) {
	for ; n < len(recs); n, offset = n+1, offset+1 {
		b := leadingSingle(data[size:], offset)
		if b == nil {
			break
		}
		key, value := singleFields(b[HeaderSize:])
		if value == nil || b.Check() != nil {
			break
		}
		if ts := int64(be.Uint64(b[atBaseTimestamp:])); ts != d.lastMillis-1 {
			d.convert(ts)
		}
		// While the collector runs, storing a pointer costs far more than comparing it.
		r := &recs[n]
		r.Offset, r.Value = offset, value
		if key != nil || r.Key != nil {
			r.Key = key
		}
		if r.Headers != nil {
			r.Headers = nil
		}
		if r.Time != d.lastTime {
			r.Time = d.lastTime
		}
		size += len(b)
	}
	return n, size
}

// leadingSingle returns the unchecked batch that data starts with, if that is whole,
// has no flags, and covers offset alone.
func leadingSingle(data Batch, offset int64) Batch {
	if len(data) <= HeaderSize {
		return nil
	}
	size := data.Size()
	if size <= HeaderSize || size > int64(len(data)) || data.flags() != 0 {
		return nil
	}
	if data.Count() != 1 || data.int32At(atLastDelta) != 0 || data.BaseOffset() != offset {
		return nil
	}
	return data[:size]
}

// singleFields returns the key and value of a batch's only record. The value is nil
// unless the record has one, short lengths, no deltas and no headers.
func singleFields(record []byte) (key, value []byte) {
	end := len(record) - 1 // where the count of headers is
	size, at := shortVarint(record, 0)
	if size < 6 || at+int(size) != len(record) || record[at+1]|record[at+2]|record[end] != 0 {
		return nil, nil
	}
	keyLen, at := shortVarint(record, at+3)
	if at < 0 || keyLen < -1 || keyLen > int64(end-at) {
		return nil, nil
	}
	if keyLen >= 0 {
		key = record[at : at+int(keyLen) : at+int(keyLen)]
		at += len(key)
	}
	valueLen, at := shortVarint(record, at)
	if at < 0 || valueLen < 0 || at+int(valueLen) != end {
		return nil, nil
	}
	return key, record[at:end:end]
}
