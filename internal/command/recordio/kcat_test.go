package recordio_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/segment/batch"
)

// kcatPrefix is how kcat 1.7.1 starts a line.
const kcatPrefix = `{"topic":"t","partition":1,"offset":4,"tstype":"create","ts":1798232215115,"broker":1,`

func readOne(format recordio.Format, line string) (batch.Record, error) {
	return recordio.NewReader(strings.NewReader(line), recordio.ReaderOptions{Format: format}).Read()
}

func TestKcatKeepsEveryByte(t *testing.T) {
	stamp := time.UnixMilli(1798232215115)
	headers := []batch.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: "n"}, {Key: "b", Value: []byte("\xff")}}
	for line, want := range map[string]batch.Record{
		kcatPrefix + `"key":"n","payload":null}`: {Time: stamp, Key: []byte("n")},
		kcatPrefix + `"key":null,"payload":""}`:  {Time: stamp, Value: []byte{}},
		kcatPrefix + "\"key\":\"\xff\x80\\u0000\x7f\\\"\\\\/\",\"payload\":\"é\xc3\\t\\ud83d\\ude00\xfe\"}": {
			Time: stamp, Key: []byte("\xff\x80\x00\x7f\"\\/"), Value: []byte("é\xc3\t😀\xfe"),
		},
		kcatPrefix + `"headers":["a","1","a","","n",null,"b","` + "\xff" + `"],"key":null,"payload":null}`:   {Time: stamp, Headers: headers},
		kcatPrefix + `"headers":{"a":["1",""],"n":[null],"b":["` + "\xff" + `"]},"key":null,"payload":null}`: {Time: stamp, Headers: headers},
		`{"topic":"t","partition":0,"offset":0,"broker":-1,"key":null,"payload":"v"}`:                        {Time: batch.NoTime, Value: []byte("v")},
	} {
		if got, err := readOne(recordio.Kcat, line); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q\n got %+v, %v\nwant %+v", line, got, err, want)
		}
	}
}

func TestKcatRefusals(t *testing.T) {
	for rest, want := range map[string]string{
		`"key":null,"payload":null,"payload_error":"bad"}`: "without -s",
		`"key":null,"payload":{"id":1}}`:                   "payload is an object",
		`"key":"k"}`:                                       "no payload",
		`"key":"k","value":"v"}`:                           `unknown field "value"`,
		`"payload":"a","payload":"b"}`:                     "payload is given twice",
		`"headers":["a"],"payload":""}`:                    "a name and no value",
		`"headers":[null,"v"],"payload":""}`:               "the name is null",
		`"payload":"\ud83d"}`:                              "other half",
		`"payload":"cut`:                                   "the line ends",
	} {
		if _, err := readOne(recordio.Kcat, kcatPrefix+rest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rest, err, want)
		}
	}
	if _, err := readOne(recordio.JSON, kcatPrefix+`"key":null,"payload":"v"}`); !errors.Is(err, recordio.ErrKcat) {
		t.Errorf("read as JSON: %v", err)
	}
}
