package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/muster-hpc/muster/fsm"
)

// A seal starts a file of entries, and names the last one known to be on disk.
// That tells damage from a write that was cut short: only what follows that
// entry may be torn.

// sealSize is that of the seal: the format (4 bytes), the index (8), and their CRC-32 (4).
const sealSize = 16

func seal(format uint32, index uint64) []byte {
	data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, format), index)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// unseal returns the index in the seal with which data starts.
func unseal(data []byte) (uint64, error) {
	format, index := binary.BigEndian.Uint32(data), binary.BigEndian.Uint64(data[4:])
	if !bytes.HasPrefix(data, seal(format, index)) {
		return 0, fmt.Errorf("its start is %w", ErrDamaged)
	}
	if format > fsm.Format {
		return 0, fsm.NewerFormat(int(format))
	}
	return index, nil
}
