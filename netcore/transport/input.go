package transport

import (
	"fmt"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// A stream's buffer starts small and grows while reads fill it.
const (
	minInput = 4 << 10
	maxInput = 256 << 10
)

// input cuts what a link delivers into batches.
type input struct {
	link     link.Link
	streamed bool
	prefix   prefix
	limit    uint32 // on a batch's length

	buffer     []byte
	start, end int
	// reads goes up as a read begins and as it ends. While it stays at one odd
	// number, the link is silent; a reader held up by its Receiver shows even.
	reads atomic.Uint64
}

func newInput(l link.Link, info link.Info) *input {
	const largestBatch = 1<<16 - 1
	in := &input{link: l, streamed: info.Streamed, prefix: shortPrefix, limit: largestBatch}
	if in.streamed {
		in.buffer = make([]byte, minInput)
	} else {
		in.buffer = make([]byte, largestBatch)
	}
	return in
}

// buffered returns the next batch if all of it has been read. The batch is
// valid until the next fill.
func (in *input) buffered() (batch []byte, ok bool, err error) {
	data := in.buffer[in.start:in.end]
	if !in.streamed {
		in.start = in.end
		return data, len(data) > 0, nil
	}
	if len(data) < int(in.prefix) {
		return nil, false, nil
	}
	length := in.prefix.read(data)
	if length > in.limit {
		return nil, false, fmt.Errorf("%w: a batch of %d bytes is over the agreed %d", wire.ErrMalformed, length, in.limit)
	}
	end := int(in.prefix) + int(length)
	if end > len(data) {
		return nil, false, nil
	}
	in.start += end
	return data[in.prefix:end], true, nil
}

// fill reads once, and returns how many bytes came.
func (in *input) fill() (int, error) {
	partial := in.buffer[in.start:in.end]
	if in.streamed && in.end == len(in.buffer) && len(in.buffer) < maxInput {
		in.buffer = make([]byte, 4*len(in.buffer))
		in.start, in.end = 0, copy(in.buffer, partial)
	} else if in.start > 0 {
		in.start, in.end = 0, copy(in.buffer, partial)
	}
	in.reads.Add(1)
	n, err := in.link.Read(in.buffer[in.end:])
	in.reads.Add(1)
	if in.end += n; n > 0 {
		return n, nil // the error will come again
	}
	return 0, err
}

// next waits for a batch.
func (in *input) next() ([]byte, error) {
	for {
		if batch, ok, err := in.buffered(); ok || err != nil {
			return batch, err
		}
		if _, err := in.fill(); err != nil {
			return nil, err
		}
	}
}
