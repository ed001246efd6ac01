package transport

import "github.com/varve-io/varve/netcore/wire"

// batchOverhead is the most that starting a batch and a frame adds.
const batchOverhead = int(longPrefix) + wire.MaxFrameHeader

// lane is the queue of one priority: a list of chunks, of which the last may
// end in a batch that is still open. The queue's lock guards it.
type lane struct {
	head, tail *chunk
	// queued is the size of all the chunks but the last.
	queued int

	open       bool
	batchStart int   // where the open batch's prefix is in tail
	frame      class // of the open batch's last frame

	// fragmenting says that one sender has the lane, though it may have let go
	// of the lock to wait. Urgent messages that come meanwhile are held.
	fragmenting bool
	held        []heldMessage
	heldBytes   int
	// spare is the scratch buffer that the fragmenting sender took for itself.
	spare []byte
}

type heldMessage struct {
	class   class
	encoded []byte
}

func (l *lane) size() int {
	if l.tail == nil {
		return l.heldBytes
	}
	return l.heldBytes + l.queued + len(l.tail.data)
}

// extend makes room for n more bytes in the last chunk, if it can.
func (l *lane) extend(n int) bool {
	c := l.tail
	need := len(c.data) + n
	if need <= cap(c.data) {
		return true
	}
	if need > largeChunk {
		return false
	}
	large := newChunk(need)
	c.data, large.data = append(large.data, c.data...), c.data
	large.release()
	return true
}

func (l *lane) closeBatch(p prefix) {
	if l.open {
		p.fill(l.tail.data[l.batchStart:])
		l.open = false
	}
}

// openBatch starts a batch, with room for a frame header and n bytes.
func (l *lane) openBatch(p prefix, n int) {
	l.closeBatch(p)
	n += batchOverhead
	if l.tail == nil {
		l.tail = newChunk(n)
		l.head = l.tail
	} else if !l.extend(n) {
		l.queued += len(l.tail.data)
		l.tail.next = newChunk(largeChunk)
		l.tail = l.tail.next
	}
	l.open, l.batchStart = true, len(l.tail.data)
	l.tail.data = p.reserve(l.tail.data)
}

// take removes the first chunk, which must exist.
func (l *lane) take(p prefix) *chunk {
	c := l.head
	if c == l.tail {
		l.closeBatch(p)
		l.tail = nil
	} else {
		l.queued -= len(c.data)
	}
	l.head, c.next = c.next, nil
	return c
}

// parts is an encoded message whose payload is still where its sender has it.
type parts struct{ before, payload, after []byte }

func (p *parts) size() int { return len(p.before) + len(p.payload) + len(p.after) }

// move appends the next n bytes to b.
func (p *parts) move(b []byte, n int) []byte {
	i := min(n, len(p.before))
	j := min(n-i, len(p.payload))
	k := n - i - j
	b = append(append(append(b, p.before[:i]...), p.payload[:j]...), p.after[:k]...)
	p.before, p.payload, p.after = p.before[i:], p.payload[j:], p.after[k:]
	return b
}
