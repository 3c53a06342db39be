package tail

// zeros is one small page. A larger write would give the page cache a large
// folio, and Linux would count all of it as written by each append to it.
var zeros [4 << 10]byte

// ZeroAhead is for a caller that has just written size bytes and will sync them
// at once. The first write to an allocated block changes the file's block map,
// which a sync must then store too, and that nearly doubles its time. Zeros
// written ahead make that change once for many syncs.
//
// Each byte then reaches the device twice, so larger writes go without.
func (w *Writer) ZeroAhead(size int64) {
	const maxWrite = 32 << 10
	// A trim throws the zeros away, so they are held to a few times what has been appended since.
	if size > maxWrite || w.size+size <= w.zeroed || w.size-w.trimmed < w.ahead.MinBytes/4 {
		return
	}
	from, to := max(w.size, w.zeroed), min(w.size+w.ahead.MinBytes, w.extent.Load())
	if from >= to {
		return
	}
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	// The sync that follows reports a file that has been shortened.
	_, err := w.checkSize()
	const page = int64(len(zeros))
	for w.zeroed = from; err == nil && w.zeroed < to; {
		var n int
		n, err = w.file.WriteAt(zeros[:min(to-w.zeroed, page-w.zeroed%page)], w.zeroed) // a failure leaves zeros too
		w.zeroed += int64(n)
	}
}
