package kafka

import (
	"reflect"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestUnsoundMetadataFinishesNothing(t *testing.T) {
	for _, text := range []string{
		``, `kgo-member-1`, `{"offset":7,"finished":[[1,1]]}`,
		`{"furrow":2,"offset":7,"finished":[[1,1]]}`,
		`{"furrow":1,"offset":6,"finished":[[1,1]]}`,
		`{"furrow":1,"offset":7,"finished":[[1,1],[-1,5]]}`,
		`{"furrow":1,"offset":7,"finished":[[1,9223372036854775807]]}`,
		`{"furrow":1,"offset":7,"retries":[[2,1,0],[1,1,0]]}`,
	} {
		if got := decodeProgress(7, text); !reflect.DeepEqual(got, log.Progress{Offset: 7}) {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}
