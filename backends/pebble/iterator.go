package pebble

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
)

type iterator struct {
	it       *pebble.Iterator
	from, to []byte
	err      error
}

func newIterator(from pebble.Reader, options *pebble.IterOptions) (ordered.Iterator, error) {
	it, err := from.NewIter(options)
	return &iterator{it: it}, err
}

func (i *iterator) key(valid bool) []byte {
	if !valid {
		i.err = classify(i.it.Error())
		return nil
	}
	i.err = nil
	return i.it.Key()
}

func (i *iterator) entry(valid bool) backends.Entry {
	if i.key(valid) == nil {
		return backends.Entry{}
	}
	return i.Entry()
}

// Entry reads a large value from the separate file that holds it.
func (i *iterator) Entry() backends.Entry {
	value, err := i.it.ValueAndErr()
	if i.err = classify(err); err != nil {
		return backends.Entry{}
	}
	return backends.Entry{Key: i.it.Key(), Value: value}
}

// Bound keeps a seek from wading through the tombstones beyond the range.
func (i *iterator) Bound(from, to []byte) {
	if len(from) == 1 {
		from = nil // a whole space is walked forwards only, and a lower bound slows each seek
	}
	if !bytes.Equal(from, i.from) || !bytes.Equal(to, i.to) {
		i.from, i.to = append(i.from[:0], from...), append(i.to[:0], to...)
		i.it.SetBounds(from, to)
	}
}

// Find consults the Bloom filters: with Pebble's default comparer a key is its
// own prefix.
func (i *iterator) Find(key []byte) backends.Entry { return i.entry(i.it.SeekPrefixGE(key)) }

// Next seeks past a key's old versions, of which a hot key has thousands in the
// memtable, where Pebble's Next would step over each.
func (i *iterator) Next() backends.Entry { return i.entry(i.it.NextPrefix()) }

func (i *iterator) SeekKey(key []byte) []byte        { return i.key(i.it.SeekGE(key)) }
func (i *iterator) NextKey() []byte                  { return i.key(i.it.NextPrefix()) }
func (i *iterator) SeekGE(key []byte) backends.Entry { return i.entry(i.it.SeekGE(key)) }
func (i *iterator) SeekLT(key []byte) backends.Entry { return i.entry(i.it.SeekLT(key)) }
func (i *iterator) Prev() backends.Entry             { return i.entry(i.it.Prev()) }
func (i *iterator) Err() error                       { return i.err }
func (i *iterator) Close() error                     { return classify(i.it.Close()) }
