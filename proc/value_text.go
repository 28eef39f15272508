package proc

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseValue reads text as a value of type t. Strings and bytes are kept
// exactly, and not copied. Around a number or a bool, white space is ignored.
func ParseValue(t Type, text []byte) (Value, error) {
	if err := t.validate(); err != nil {
		return Value{}, err
	}
	if types[t].kind == kindRaw {
		v := Value{t, text}
		if err := v.Validate(); err != nil {
			return Value{}, err
		}
		return v, nil
	}
	word := string(bytes.TrimSpace(text))
	v, err := parseFixed(t, word)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return Value{}, fmt.Errorf("%s is out of range for %s (%s)", quote(word), t, describeRange(t))
	case err != nil:
		return Value{}, fmt.Errorf("%s is not a valid %s (%s)", quote(word), t, describeRange(t))
	}
	return v, nil
}

// Text returns the value as [ParseValue] reads it: numbers in decimal, bools as
// "true" or "false", and anything else, even a malformed value, as its own Data.
func (v Value) Text() []byte {
	if v.Validate() != nil {
		return v.Data
	}
	switch types[v.Type].kind {
	case kindBool:
		return strconv.AppendBool(nil, v.unsigned() == 1)
	case kindSigned:
		return strconv.AppendInt(nil, v.signed(), 10)
	case kindUnsigned:
		return strconv.AppendUint(nil, v.unsigned(), 10)
	case kindFloat:
		if v.Type == TypeFloat32 {
			return formatFloat(float64(math.Float32frombits(uint32(v.unsigned()))), 32)
		}
		return formatFloat(math.Float64frombits(v.unsigned()), 64)
	}
	return v.Data
}

func parseFixed(t Type, word string) (Value, error) {
	switch types[t].kind {
	case kindBool:
		truth, err := strconv.ParseBool(word)
		return ValueOf(truth), err
	case kindSigned:
		number, err := strconv.ParseInt(word, 10, t.bits())
		return fixedValue(t, uint64(number)), err
	case kindUnsigned:
		number, err := parseUnsigned(word, t.bits())
		return fixedValue(t, number), err
	}
	number, err := strconv.ParseFloat(word, t.bits())
	if t == TypeFloat32 {
		return ValueOf(float32(number)), err
	}
	return ValueOf(number), err
}

// parseUnsigned allows a sign, which strconv does not, so that "-1" is reported
// as out of range rather than as not a number.
func parseUnsigned(word string, bits int) (uint64, error) {
	digits, negative := strings.CutPrefix(word, "-")
	if !negative {
		digits = strings.TrimPrefix(word, "+")
	}
	number, err := strconv.ParseUint(digits, 10, bits)
	if err == nil && negative && number != 0 {
		return 0, strconv.ErrRange
	}
	return number, err
}

// formatFloat writes the fewest digits that read back exactly. Like JSON, it
// uses an exponent only for very large and very small numbers.
func formatFloat(number float64, bits int) []byte {
	format := byte('f')
	if size := math.Abs(number); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(nil, number, format, -1, bits)
}

func describeRange(t Type) string {
	spare := 64 - t.bits()
	switch types[t].kind {
	case kindBool:
		return "true or false"
	case kindSigned:
		return fmt.Sprintf("%d to %d", int64(math.MinInt64)>>spare, int64(math.MaxInt64)>>spare)
	case kindUnsigned:
		return fmt.Sprintf("0 to %d", uint64(math.MaxUint64)>>spare)
	}
	limit := math.MaxFloat64
	if t == TypeFloat32 {
		limit = math.MaxFloat32
	}
	return fmt.Sprintf("%.4g to %.4g", -limit, limit)
}
