package keyindex

import (
	"testing"

	"github.com/furrow/furrow/segment/batch"
)

func TestAKeyThatSharesAHashWithAnErasedOneKeepsItsEntries(t *testing.T) {
	d, hash := NewDoomed([][]byte{[]byte("erased")}, 10), Hash([]byte("other"))
	d.hashes[hash] = true // as if they collided
	if d.Has(&batch.Record{Key: []byte("other"), Offset: 3}) {
		t.Fatal("the other key's record is doomed")
	}
	for offset, want := range map[int64]bool{3: false, 4: true, 10: false} {
		if got := d.hasEntry(entry{hash, offset}); got != want {
			t.Errorf("the entry for offset %d goes: %t, want %t", offset, got, want)
		}
	}
}
