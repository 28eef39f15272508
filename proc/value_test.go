package proc

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// throughMsgpack returns the encoding of in and what that decodes to.
func throughMsgpack[T any](t *testing.T, in T) (encoded []byte, out T) {
	t.Helper()
	handle := &codec.MsgpackHandle{WriteExt: true}
	if err := codec.NewEncoderBytes(&encoded, handle).Encode(in); err != nil {
		t.Fatal(err)
	}
	if err := codec.NewDecoderBytes(encoded, handle).Decode(&out); err != nil {
		t.Fatal(err)
	}
	return encoded, out
}

func checkScalar[T Scalar](t *testing.T, scalar T, number Type, data, text string) {
	t.Helper()
	want := Value{number, []byte(data)}
	if got := ValueOf(scalar); !reflect.DeepEqual(got, want) {
		t.Errorf("ValueOf(%v) = %v, want %v", scalar, got, want)
	}
	if got, err := As[T](want); !reflect.DeepEqual(got, scalar) || err != nil {
		t.Errorf("As(%v) = %v, %v", want, got, err)
	}
	if got := want.Text(); string(got) != text {
		t.Errorf("Text of %v = %q, want %q", want, got, text)
	}
	if got, err := ParseValue(number, []byte(text)); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("ParseValue(%s, %q) = %v, %v", number, text, got, err)
	}
}

// The type numbers and bytes are literal because they are a stored format.
func TestScalars(t *testing.T) {
	checkScalar(t, []byte{0, 255, '\n'}, 0, "\x00\xff\n", "\x00\xff\n")
	checkScalar(t, " hi\n", 1, " hi\n", " hi\n")
	checkScalar(t, true, 2, "\x01", "true")
	checkScalar(t, false, 2, "\x00", "false")
	checkScalar(t, int8(-128), 3, "\x80", "-128")
	checkScalar(t, int16(-2), 4, "\xff\xfe", "-2")
	checkScalar(t, int32(258), 5, "\x00\x00\x01\x02", "258")
	checkScalar(t, int64(math.MinInt64), 6, "\x80\x00\x00\x00\x00\x00\x00\x00", "-9223372036854775808")
	checkScalar(t, -1, 6, "\xff\xff\xff\xff\xff\xff\xff\xff", "-1")
	checkScalar(t, uint8(255), 7, "\xff", "255")
	checkScalar(t, uint16(258), 8, "\x01\x02", "258")
	checkScalar(t, uint32(1<<31), 9, "\x80\x00\x00\x00", "2147483648")
	checkScalar(t, uint64(math.MaxUint64), 10, "\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551615")
	checkScalar(t, uint(1), 10, "\x00\x00\x00\x00\x00\x00\x00\x01", "1")
	checkScalar(t, float32(0.1), 11, "\x3d\xcc\xcc\xcd", "0.1")
	checkScalar(t, 1e6, 12, "\x41\x2e\x84\x80\x00\x00\x00\x00", "1000000")
	checkScalar(t, math.MaxFloat64, 12, "\x7f\xef\xff\xff\xff\xff\xff\xff", "1.7976931348623157e+308")
}

func TestAsDoesNotConvert(t *testing.T) {
	_, err := As[int64](ValueOf(int32(1)))
	wantError(t, "int32", err, "value has type int32, not int64")
	_, err = As[string](ValueOf([]byte("x")))
	wantError(t, "bytes", err, "value has type bytes, not string")
	_, err = As[int64](Value{Type: TypeInt64})
	wantError(t, "no data", err, "has 0 bytes, not 8")
}

func TestParseValueIgnoresSpaceAroundNumbers(t *testing.T) {
	for text, want := range map[string]Value{
		" 42\n": ValueOf(42), "+7\r\n": ValueOf(uint8(7)), "true\n": ValueOf(true), "\t1.5 ": ValueOf(1.5),
	} {
		if got, err := ParseValue(want.Type, []byte(text)); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("ParseValue(%s, %q) = %v, %v", want.Type, text, got, err)
		}
	}
}

func TestParseValueErrors(t *testing.T) {
	for _, tc := range []struct {
		as          Type
		text, cause string
	}{
		{TypeInt8, "128", `"128" is out of range for int8 (-128 to 127)`},
		{TypeUint16, "-1", `"-1" is out of range for uint16 (0 to 65535)`},
		{TypeUint64, "18446744073709551616", "uint64 (0 to 18446744073709551615)"},
		{TypeFloat32, "1e39", "out of range for float32 (-3.403e+38 to 3.403e+38)"},
		{TypeInt64, "1.5", "not a valid int64"},
		{TypeInt64, "", "not a valid int64"},
		{TypeUint8, "-+1", "not a valid uint8"},
		{TypeBool, "maybe", "not a valid bool (true or false)"},
		{13, "1", "unknown type"},
	} {
		_, err := ParseValue(tc.as, []byte(tc.text))
		wantError(t, tc.text, err, tc.cause)
	}
}

func TestValueValidate(t *testing.T) {
	large := make([]byte, MaxValueSize+1)
	for cause, v := range map[string]Value{
		"unknown type number 200":        {200, nil},
		"int32 value has 3 bytes, not 4": {TypeInt32, large[:3]},
		"not 0 or 1":                     {TypeBool, []byte{2}},
		"over the limit of 16 MiB":       {TypeString, large},
	} {
		wantError(t, v.Type.String(), v.Validate(), cause)
		if !bytes.Equal(v.Text(), v.Data) {
			t.Errorf("%s: Text differs from Data", cause)
		}
	}
	for _, v := range []Value{{}, {TypeBytes, large[:MaxValueSize]}} {
		if err := v.Validate(); err != nil {
			t.Error(err)
		}
	}
}

func TestParseType(t *testing.T) {
	names := map[string]Type{"int": TypeInt64, "uint": TypeUint64, "float": TypeFloat64}
	for number := range TypeFloat64 + 1 {
		names[number.String()] = number
	}
	for name, want := range names {
		if got, err := ParseType(name); got != want || err != nil {
			t.Errorf("ParseType(%q) = %v, %v", name, got, err)
		}
	}
	_, err := ParseType("double")
	wantError(t, "double", err, "want one of bytes, string")
}

func TestTypeIsANameInJSONAndANumberInMsgpack(t *testing.T) {
	v := ValueOf(int8(1))
	encoded, decoded := throughMsgpack(t, v)
	if !bytes.Contains(encoded, []byte("\xa1t\x03")) || !reflect.DeepEqual(decoded, v) {
		t.Errorf("msgpack %q decodes to %v", encoded, decoded)
	}
	text, err := json.Marshal(TypeInt8)
	if string(text) != `"int8"` || err != nil {
		t.Errorf("JSON is %s, %v", text, err)
	}
	var parsed Type
	if err := json.Unmarshal(text, &parsed); parsed != TypeInt8 || err != nil {
		t.Errorf("JSON decodes to %v, %v", parsed, err)
	}
}

func FuzzParseValue(f *testing.F) {
	for number := range uint8(TypeFloat64) + 2 {
		for _, text := range []string{"1\n", "-0", "1e-9", "NaN"} {
			f.Add(number, []byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, number uint8, text []byte) {
		v, err := ParseValue(Type(number), text)
		if err != nil {
			return
		}
		again, err := ParseValue(v.Type, v.Text())
		if err != nil || v.Validate() != nil || !bytes.Equal(again.Data, v.Data) {
			t.Fatalf("%q became %v and then %v, %v", text, v, again, err)
		}
	})
}
