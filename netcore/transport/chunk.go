package transport

import (
	"encoding/binary"
	"sync"
)

// A chunk starts small, since most links are quiet, and is swapped for a large
// one when it fills. A large one takes several batches to the socket at once.
const (
	smallChunk = 4 << 10
	largeChunk = 256 << 10
)

// chunk holds whole batches, each after its length. A link that is not
// streamed has the lengths taken out as it is written.
type chunk struct {
	data     []byte
	written  int
	messages int
	next     *chunk
}

var (
	smallChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, smallChunk)} }}
	largeChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, largeChunk)} }}
)

func newChunk(size int) *chunk {
	if size <= smallChunk {
		return smallChunks.Get().(*chunk)
	}
	return largeChunks.Get().(*chunk)
}

func (c *chunk) release() {
	*c = chunk{data: c.data[:0]}
	if cap(c.data) == smallChunk {
		smallChunks.Put(c)
	} else {
		largeChunks.Put(c)
	}
}

// prefix is the size of the little-endian length before a batch.
type prefix int

const (
	shortPrefix prefix = 2
	longPrefix  prefix = 4 // in low-latency sessions
)

func (p prefix) read(b []byte) uint32 {
	if p == shortPrefix {
		return uint32(binary.LittleEndian.Uint16(b))
	}
	return binary.LittleEndian.Uint32(b)
}

// reserve appends room for a length.
func (p prefix) reserve(b []byte) []byte { return append(b, 0, 0, 0, 0)[:len(b)+int(p)] }

// fill writes the length of a batch whose prefix is at the start of b.
func (p prefix) fill(b []byte) { binary.LittleEndian.PutUint16(b, uint16(len(b)-int(p))) }

// cut returns the first batch of a chunk's data, and those after it.
func (p prefix) cut(data []byte) (batch, rest []byte) {
	end := int(p) + int(p.read(data))
	return data[p:end], data[end:]
}
