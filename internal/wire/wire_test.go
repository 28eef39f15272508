package wire

import (
	"bytes"
	"encoding/hex"
	"io"
	"reflect"
	"strings"
	"testing"
)

type sample struct {
	Text  string         `codec:"t"`
	Bytes []byte         `codec:"b"`
	Map   map[uint64]int `codec:"m"`
}

func TestEncodingIsFixed(t *testing.T) {
	got := hex.EncodeToString(Marshal(&sample{"a", []byte("b"), map[uint64]int{3: 0, 1: 0, 2: 0}}))
	if want := "83" + "a162c40162" + "a16d83010002000300" + "a174a161"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestResultsShareNoMemory(t *testing.T) {
	want := sample{Text: "text", Bytes: []byte("bytes")}
	data := Marshal(&want)
	Marshal(&sample{Text: "something else"})
	var got sample
	if err := Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadInputDoesNotSpoilThePool(t *testing.T) {
	good := Marshal(&sample{Text: "text", Map: map[uint64]int{1: 2}})
	deep := append(bytes.Repeat([]byte{0x91}, 100), 0)
	for _, bad := range [][]byte{nil, good[:len(good)-1], deep, {0xc1}, {0xc6, 0xff, 0xff, 0xff, 0xff}} {
		for range 40 {
			if err := Unmarshal(bad, new(any)); err == nil {
				t.Fatalf("decoded %x", bad)
			}
			if err := Unmarshal(good, new(sample)); err != nil {
				t.Fatalf("after %x: %v", bad, err)
			}
		}
	}
}

func TestReadStopsAtTheEndOfItsFrame(t *testing.T) {
	var stream bytes.Buffer
	if err := Write(&stream, "frame"); err != nil {
		t.Fatal(err)
	}
	stream.WriteString("rest")
	var got string
	if err := Read(&stream, &got); err != nil || got != "frame" || stream.String() != "rest" {
		t.Errorf("got %q and %v, leaving %q", got, err, &stream)
	}
}

func TestFramesAreCapped(t *testing.T) {
	_, readErr := ReadFrame(strings.NewReader("\x01\x80\x00\x01"))
	for _, err := range []error{readErr, Write(io.Discard, make([]byte, MaxFrame))} {
		if err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("got %v, want a refusal", err)
		}
	}
}
