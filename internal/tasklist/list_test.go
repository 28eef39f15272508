package tasklist

import (
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func csvList(text string) List { return must(ReadCSV(strings.NewReader(text), "f")) }

func numbered(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint("v", i)
	}
	return values
}

// tasks returns each task's values joined by "|", having checked that the ways to read l agree.
func tasks(t *testing.T, l List) []string {
	t.Helper()
	if err := l.Validate(); err != nil {
		t.Fatal(err)
	}
	var all []string
	for task, values := range l.All() {
		if task != len(all) || !slices.Equal(values, l.Values(task)) {
			t.Fatalf("All gave task %d, %q, at place %d; Values gives %q", task, values, len(all), l.Values(task))
		}
		all = append(all, strings.Join(values, "|"))
	}
	if len(all) != l.Len() || l.Values(-1) != nil || l.Values(l.Len()) != nil {
		t.Fatalf("All gave %d tasks and Len is %d, or there are values out of range", len(all), l.Len())
	}
	return all
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func encode(l List) []byte {
	handle := &codec.MsgpackHandle{WriteExt: true}
	handle.Canonical = true
	var data []byte
	codec.NewEncoderBytes(&data, handle).MustEncode(l)
	return data
}

func decode(data []byte) (l List, err error) {
	handle := &codec.MsgpackHandle{WriteExt: true}
	handle.MaxInitLen = 1 << 10
	err = codec.NewDecoderBytes(data, handle).Decode(&l)
	return l, err
}

func TestStoredFormat(t *testing.T) {
	for stored, l := range map[string]List{
		"83a16b01a16ed2000f4240a1729184a16403a165d2000f4240a16601a17301": must(ParseArray("001-1000000")),
		"83a16291c405016102ff62a16b02a16e02":                             must(FromValues([]string{"a", "\xffb"})),
		"84a16291c403013100a16392a161a162a16b03a16e01":                   csvList("a,b\n1,\n"),
	} {
		if got := must(decode(must(hex.DecodeString(stored)))); !reflect.DeepEqual(got, l) {
			t.Errorf("%s decodes to %+v, want %+v", stored, got, l)
		}
		if got := hex.EncodeToString(encode(l)); got != stored {
			t.Errorf("%+v encodes to %s, want %s", l, got, stored)
		}
	}
}

func TestBlockBoundaries(t *testing.T) {
	for n, blocks := range map[int]int{1: 1, 127: 1, 128: 1, 129: 2, 256: 2, 1000: 8} {
		want := numbered(n)
		want[n/2] = strings.Repeat("x", maxValue)
		for _, l := range []List{must(FromValues(want)), csvList("a\n" + strings.Join(want, "\n"))} {
			if len(l.Blocks) != blocks || !slices.Equal(tasks(t, must(decode(encode(l)))), want) {
				t.Errorf("%d tasks of kind %d in %d blocks do not read back", n, l.Kind, len(l.Blocks))
			}
		}
	}
}

func TestValidateRefuses(t *testing.T) {
	one := [][]byte{{1, 'a'}}
	for name, l := range map[string]List{
		"zero":             {},
		"unknown kind":     {Kind: 9, Count: 1, Blocks: one},
		"too many":         {Kind: Array, Count: MaxTasks + 1, Ranges: []Range{{Step: 1, End: MaxTasks + 1}}},
		"wrong count":      {Kind: Array, Count: 2, Ranges: []Range{{Step: 1, End: 1}}},
		"step 0":           {Kind: Array, Count: 1, Ranges: []Range{{End: 1}}},
		"unsorted":         {Kind: Array, Count: 1, Ranges: []Range{{Step: 1, End: 2}, {Step: 1, End: 1}}},
		"overflow":         {Kind: Array, Count: 2, Ranges: []Range{{First: math.MaxInt64, Step: 1, End: 2}}},
		"padding":          {Kind: Array, Count: 1, Ranges: []Range{{Step: 1, End: 1, Digits: 1 << 30}}},
		"no blocks":        {Kind: Lines, Count: 1},
		"short block":      {Kind: Lines, Count: 2, Blocks: one},
		"long block":       {Kind: Lines, Count: 1, Blocks: [][]byte{{0, 0}}},
		"cut value":        {Kind: Lines, Count: 1, Blocks: [][]byte{{2, 'a'}}},
		"NUL":              {Kind: Lines, Count: 1, Blocks: [][]byte{{1, 0}}},
		"columns of lines": {Kind: Lines, Count: 1, Blocks: one, Columns: []string{"a"}},
		"no columns":       {Kind: CSV, Count: 1, Blocks: one},
		"missing column":   {Kind: CSV, Count: 1, Blocks: one, Columns: []string{"a", "b"}},
	} {
		if l.Validate() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzDecodedList(f *testing.F) {
	f.Add(encode(must(ParseArray("1,04-20:2"))))
	f.Add(encode(must(FromValues(numbered(130)))))
	f.Add(encode(csvList("a,b\n1,2\n3,\n")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := decode(data); err == nil && l.Validate() == nil && l.Len() < 10_000 {
			tasks(t, l)
		}
	})
}
