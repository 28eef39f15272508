package proc

import (
	"fmt"
	"strings"
)

// Type says how the bytes of a [Value] are to be read. It is a name in JSON and
// a small integer in msgpack, whose codec ignores text marshalling.
type Type uint8

// These numbers are stored in logs and snapshots, and must never change.
const (
	TypeBytes   Type = 0
	TypeString  Type = 1
	TypeBool    Type = 2
	TypeInt8    Type = 3
	TypeInt16   Type = 4
	TypeInt32   Type = 5
	TypeInt64   Type = 6
	TypeUint8   Type = 7
	TypeUint16  Type = 8
	TypeUint32  Type = 9
	TypeUint64  Type = 10
	TypeFloat32 Type = 11
	TypeFloat64 Type = 12
)

// A kind groups the types that differ only in width.
type kind uint8

const (
	kindRaw kind = iota
	kindBool
	kindSigned
	kindUnsigned
	kindFloat
)

var types = [...]struct {
	name  string
	kind  kind
	width int // in bytes; 0 for any length
}{
	TypeBytes:   {"bytes", kindRaw, 0},
	TypeString:  {"string", kindRaw, 0},
	TypeBool:    {"bool", kindBool, 1},
	TypeInt8:    {"int8", kindSigned, 1},
	TypeInt16:   {"int16", kindSigned, 2},
	TypeInt32:   {"int32", kindSigned, 4},
	TypeInt64:   {"int64", kindSigned, 8},
	TypeUint8:   {"uint8", kindUnsigned, 1},
	TypeUint16:  {"uint16", kindUnsigned, 2},
	TypeUint32:  {"uint32", kindUnsigned, 4},
	TypeUint64:  {"uint64", kindUnsigned, 8},
	TypeFloat32: {"float32", kindFloat, 4},
	TypeFloat64: {"float64", kindFloat, 8},
}

// ParseType reads a name that [Type.String] returns. "int", "uint" and "float"
// stand for the 64-bit types.
func ParseType(name string) (Type, error) {
	switch name {
	case "int", "uint", "float":
		name += "64"
	}
	for t, info := range types {
		if info.name == name {
			return Type(t), nil
		}
	}
	var known []string
	for _, info := range types {
		known = append(known, info.name)
	}
	return 0, fmt.Errorf("unknown type %s (want one of %s)", quote(name), strings.Join(known, ", "))
}

// String returns the type's name, such as "int64".
func (t Type) String() string {
	if t.validate() != nil {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return types[t].name
}

// MarshalText returns the type's name.
func (t Type) MarshalText() ([]byte, error) {
	if err := t.validate(); err != nil {
		return nil, err
	}
	return []byte(types[t].name), nil
}

// UnmarshalText reads a name as [ParseType] does.
func (t *Type) UnmarshalText(text []byte) error {
	parsed, err := ParseType(string(text))
	if err != nil {
		return err
	}
	*t = parsed
	return nil
}

func (t Type) validate() error {
	if int(t) >= len(types) {
		return fmt.Errorf("unknown type number %d", uint8(t))
	}
	return nil
}

// bits returns the width of a known type of fixed width.
func (t Type) bits() int { return 8 * types[t].width }
