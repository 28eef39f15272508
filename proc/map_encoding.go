package proc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// A stored map is this version byte and then unsigned varints. Each run is its
// rounds and its number of spans, followed for each span by daemon, daemons,
// block and earlier. The map with no ranks is no bytes at all.
const mapVersion = 1

var (
	errMapCutShort = errors.New("data is cut short")
	errMapTooLarge = fmt.Errorf("more than %d ranks", MaxRanks)
)

// MarshalBinary returns the map's stored form, which msgpack also uses.
func (m Map) MarshalBinary() ([]byte, error) {
	if m.IsZero() {
		return []byte{}, nil
	}
	data := []byte{mapVersion}
	for _, r := range m.runs {
		data = appendNumbers(data, r.rounds, uint32(len(r.pattern)))
		for _, s := range r.pattern {
			data = appendNumbers(data, uint32(s.daemon), s.daemons, s.block, s.earlier)
		}
	}
	return data, nil
}

// UnmarshalBinary reads what [Map.MarshalBinary] wrote, in time proportional to
// its length. No method panics on a map that it accepts, but only
// [Map.Validate] shows that the local ranks are right.
func (m *Map) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		*m = Map{}
		return nil
	}
	if data[0] != mapVersion {
		return fmt.Errorf("process map: unknown format version %d", data[0])
	}
	var decoded Map
	for in := numberReader(data[1:]); len(in) > 0; {
		r, err := in.readRun(uint32(decoded.Size()))
		if err != nil {
			return fmt.Errorf("process map: run %d: %w", len(decoded.runs), err)
		}
		decoded.runs = append(decoded.runs, r)
	}
	*m = decoded
	return nil
}

// Validate checks that the map has at most [MaxRanks] ranks, and that each
// daemon's local ranks count up from 0. Call it on a map from another process.
func (m Map) Validate() error {
	if m.Size() > MaxRanks {
		return fmt.Errorf("process map: %w", errMapTooLarge)
	}
	dealt := make(tally)
	for index, r := range m.runs {
		for _, s := range r.pattern {
			for i := range s.daemons {
				daemon := s.daemon + Vpid(i)
				before := dealt[daemon]
				if before.inRun(index) {
					return fmt.Errorf("process map: run %d: daemon %d appears twice in one round", index, daemon)
				}
				if before.count != s.earlier {
					return fmt.Errorf("process map: run %d: daemon %d starts at local rank %d, not %d",
						index, daemon, s.earlier, before.count)
				}
				dealt[daemon] = dealtRanks{count: s.earlier + r.rounds*s.block, lastRun: index}
			}
		}
	}
	return nil
}

func appendNumbers(data []byte, numbers ...uint32) []byte {
	for _, number := range numbers {
		data = binary.AppendUvarint(data, uint64(number))
	}
	return data
}

// A numberReader is the varints that have yet to be read.
type numberReader []byte

func (in *numberReader) read(numbers ...*uint32) error {
	for _, number := range numbers {
		value, length := binary.Uvarint(*in)
		if length == 0 {
			return errMapCutShort
		}
		if length < 0 || value > math.MaxUint32 {
			return errors.New("a number overflows 32 bits")
		}
		*number, *in = uint32(value), (*in)[length:]
	}
	return nil
}

func (in *numberReader) readRun(first uint32) (run, error) {
	r := run{first: first}
	var spans uint32
	if err := in.read(&r.rounds, &spans); err != nil {
		return run{}, err
	}
	for range spans {
		s, err := in.readSpan(r.period)
		if err != nil {
			return run{}, err
		}
		r.pattern = append(r.pattern, s)
		r.period += s.daemons * s.block
	}
	switch size := uint64(r.period) * uint64(r.rounds); {
	case size == 0:
		return run{}, errors.New("no ranks")
	case uint64(first)+size > MaxRanks:
		return run{}, errMapTooLarge
	}
	return r, nil
}

func (in *numberReader) readSpan(offset uint32) (span, error) {
	s := span{offset: offset}
	if err := in.read((*uint32)(&s.daemon), &s.daemons, &s.block, &s.earlier); err != nil {
		return span{}, err
	}
	switch size := uint64(s.daemons) * uint64(s.block); {
	case size == 0:
		return span{}, errors.New("a span has no ranks")
	case uint64(offset)+size > MaxRanks || s.earlier > MaxRanks:
		return span{}, errMapTooLarge
	case uint64(s.daemon)+uint64(s.daemons)-1 > math.MaxUint32:
		return span{}, errors.New("a span passes the highest vpid")
	}
	return s, nil
}
