package ordered

import (
	"bytes"
	"slices"
)

// Pending collects a batch's writes for a map that applies them at commit.
type Pending struct {
	Writes []Write
}

// Write sets a key, or deletes it if the value is empty. Both lie in one
// allocation, which the map may keep.
type Write struct {
	Bytes  []byte
	KeyLen int
}

// Key returns the key that is written.
func (w Write) Key() []byte { return w.Bytes[:w.KeyLen:w.KeyLen] }

// Value returns the new value.
func (w Write) Value() []byte { return w.Bytes[w.KeyLen:] }

// Set implements Batch.
func (p *Pending) Set(key, value, tail []byte) { p.Add(key, value, tail, nil) }

// Add is Set with a third part of the value.
func (p *Pending) Add(key, value, tail, end []byte) {
	all := append(make([]byte, 0, len(key)+len(value)+len(tail)+len(end)), key...)
	p.Writes = append(p.Writes, Write{Bytes: append(append(append(all, value...), tail...), end...), KeyLen: len(key)})
}

// Delete implements Batch.
func (p *Pending) Delete(key []byte) { p.Set(key, nil, nil) }

// Reset forgets the writes.
func (p *Pending) Reset() {
	clear(p.Writes)
	p.Writes = p.Writes[:0]
}

// Sort puts the writes in key order.
func (p *Pending) Sort() {
	slices.SortStableFunc(p.Writes, func(a, b Write) int { return bytes.Compare(a.Key(), b.Key()) })
}
