package proc

import (
	"encoding/binary"
	"fmt"
	"math"
)

// MaxValueSize is the greatest length of a value's data, in bytes.
const MaxValueSize = 16 << 20

// Value is a typed value of the key-value store. Numbers are big-endian and of
// fixed width, so hosts of any architecture read them alike. A bool is one
// byte, 0 or 1. The zero Value is an empty byte string.
type Value struct {
	Type Type   `codec:"t"`
	Data []byte `codec:"d"`
}

// Scalar lists the Go types that a [Value] can hold. An int is stored as an
// int64 and a uint as a uint64.
type Scalar interface {
	string | []byte | bool |
		int | int8 | int16 | int32 | int64 |
		uint | uint8 | uint16 | uint32 | uint64 |
		float32 | float64
}

// ValueOf returns the value that holds scalar. A []byte is not copied.
func ValueOf[T Scalar](scalar T) Value {
	t := typeOf[T]()
	var bits uint64
	switch s := any(scalar).(type) {
	case []byte:
		return Value{t, s}
	case string:
		return Value{t, []byte(s)}
	case bool:
		if s {
			bits = 1
		}
	case int:
		bits = uint64(s)
	case int8:
		bits = uint64(s)
	case int16:
		bits = uint64(s)
	case int32:
		bits = uint64(s)
	case int64:
		bits = uint64(s)
	case uint:
		bits = uint64(s)
	case uint8:
		bits = uint64(s)
	case uint16:
		bits = uint64(s)
	case uint32:
		bits = uint64(s)
	case uint64:
		bits = s
	case float32:
		bits = uint64(math.Float32bits(s))
	case float64:
		bits = math.Float64bits(s)
	}
	return fixedValue(t, bits)
}

// As returns what v holds. It never converts: asking for any type but the
// value's own is an error. A []byte is not copied.
func As[T Scalar](v Value) (T, error) {
	var scalar T
	if want := typeOf[T](); v.Type != want {
		return scalar, fmt.Errorf("value has type %s, not %s", v.Type, want)
	}
	if err := v.Validate(); err != nil {
		return scalar, err
	}
	switch s := any(&scalar).(type) {
	case *[]byte:
		*s = v.Data
	case *string:
		*s = string(v.Data)
	case *bool:
		*s = v.unsigned() == 1
	case *int:
		*s = int(v.signed())
	case *int8:
		*s = int8(v.signed())
	case *int16:
		*s = int16(v.signed())
	case *int32:
		*s = int32(v.signed())
	case *int64:
		*s = v.signed()
	case *uint:
		*s = uint(v.unsigned())
	case *uint8:
		*s = uint8(v.unsigned())
	case *uint16:
		*s = uint16(v.unsigned())
	case *uint32:
		*s = uint32(v.unsigned())
	case *uint64:
		*s = v.unsigned()
	case *float32:
		*s = math.Float32frombits(uint32(v.unsigned()))
	case *float64:
		*s = math.Float64frombits(v.unsigned())
	}
	return scalar, nil
}

// Validate checks that the type is known, that the data suits it, and that the
// data is within [MaxValueSize].
func (v Value) Validate() error {
	if err := v.Type.validate(); err != nil {
		return err
	}
	width := types[v.Type].width
	switch {
	case len(v.Data) > MaxValueSize:
		return fmt.Errorf("value of %d bytes is over the limit of %d MiB", len(v.Data), MaxValueSize>>20)
	case width != 0 && len(v.Data) != width:
		return fmt.Errorf("%s value has %d bytes, not %d", v.Type, len(v.Data), width)
	case v.Type == TypeBool && v.Data[0] > 1:
		return fmt.Errorf("bool value is %d, not 0 or 1", v.Data[0])
	}
	return nil
}

func typeOf[T Scalar]() Type {
	var zero T
	switch any(zero).(type) {
	case string:
		return TypeString
	case bool:
		return TypeBool
	case int8:
		return TypeInt8
	case int16:
		return TypeInt16
	case int32:
		return TypeInt32
	case int64, int:
		return TypeInt64
	case uint8:
		return TypeUint8
	case uint16:
		return TypeUint16
	case uint32:
		return TypeUint32
	case uint64, uint:
		return TypeUint64
	case float32:
		return TypeFloat32
	case float64:
		return TypeFloat64
	}
	return TypeBytes
}

// fixedValue keeps as many of the low bits as t is wide.
func fixedValue(t Type, bits uint64) Value {
	return Value{t, binary.BigEndian.AppendUint64(nil, bits)[8-types[t].width:]}
}

// unsigned returns the bits of a valid value of fixed width.
func (v Value) unsigned() uint64 {
	var bits uint64
	for _, b := range v.Data {
		bits = bits<<8 | uint64(b)
	}
	return bits
}

// signed is unsigned with the sign extended.
func (v Value) signed() int64 {
	spare := 64 - v.Type.bits()
	return int64(v.unsigned()<<spare) >> spare
}
