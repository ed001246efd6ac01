package link

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// A serial frame is COBS(u8 flags, u16 length, batch, u32 checksum), then a zero.
const (
	serialMTU      = 1500
	serialHeader   = 3
	serialChecksum = 4

	serialData  = 0x00
	serialInit  = 0x01
	serialAck   = 0x02
	serialReset = 0x04

	// cobsRun is the most bytes that one COBS length byte covers.
	cobsRun = 254
)

// serialTable has CRC-32's polynomial the wrong way round, as Zenoh does.
var serialTable = crc32.MakeTable(0x04C11DB7)

func encodeSerialFrame(flags byte, batch []byte) []byte {
	plain := append(binary.LittleEndian.AppendUint16([]byte{flags}, uint16(len(batch))), batch...)
	plain = binary.LittleEndian.AppendUint32(plain, crc32.Checksum(batch, serialTable))
	var frame []byte
	for run := range bytes.SplitSeq(plain, []byte{0}) {
		for ; len(run) >= cobsRun; run = run[cobsRun:] {
			frame = append(append(frame, cobsRun+1), run[:cobsRun]...)
		}
		frame = append(append(frame, byte(len(run)+1)), run...)
	}
	return append(frame, 0)
}

// decodeSerialFrame reads a frame without its final zero, in place.
func decodeSerialFrame(frame []byte) (flags byte, batch []byte, ok bool) {
	plain := frame[:0]
	for len(frame) > 0 {
		n := int(frame[0])
		if n == 0 || n > len(frame) {
			return 0, nil, false
		}
		plain, frame = append(plain, frame[1:n]...), frame[n:]
		if n <= cobsRun && len(frame) > 0 {
			plain = append(plain, 0)
		}
	}
	if len(plain) < serialHeader {
		return 0, nil, false
	}
	end := serialHeader + int(binary.LittleEndian.Uint16(plain[1:]))
	if len(plain) < end+serialChecksum {
		return 0, nil, false
	}
	batch = plain[serialHeader:end]
	return plain[0], batch, binary.LittleEndian.Uint32(plain[end:]) == crc32.Checksum(batch, serialTable)
}
