// Package ordered implements the store contract on any ordered map of bytes.
// The memory, Pebble and bbolt volumes are such maps, and share its layout.
package ordered

import "github.com/varve-io/varve/backends"

// Map is a sorted map whose values are never empty. Its rules of concurrency,
// durability and ownership are those of backends.Store.
type Map interface {
	// Get appends key's value to dst; nothing if it is absent.
	Get(dst, key []byte) ([]byte, error)
	Snapshot() (Snapshot, error)
	Begin() (Batch, error)
	Sync() error
	Admit(e *backends.Event) error
	Close() error
}

// Snapshot is one state of a Map.
type Snapshot interface {
	Iterator() (Iterator, error)
	// Close releases the state. Iterators close first.
	Close() error
}

// Batch is an atomic group of writes over a snapshot that never shows them.
// Closing it without a commit discards them.
type Batch interface {
	Snapshot
	// Set takes the value in two parts, so that a payload is copied only once.
	Set(key, value, tail []byte)
	Delete(key []byte)
	// Commit applies the writes. Iterators close first, and Close follows.
	Commit() error
}

// Iterator walks a snapshot. Each move returns the entry that it reached, or
// a nil key at the end and on an error.
type Iterator interface {
	// Bound promises that later moves want only the keys from "from" up to but
	// without "to". It is a hint: a move may still return a key outside.
	Bound(from, to []byte)
	// SeekGE moves to the first key that is not below key.
	SeekGE(key []byte) backends.Entry
	// SeekLT moves to the last key that is below key.
	SeekLT(key []byte) backends.Entry
	// Find returns the entry of exactly this key, and leaves no position.
	Find(key []byte) backends.Entry
	Next() backends.Entry
	Prev() backends.Entry
	// Err returns the error that ended the last move, if any.
	Err() error
	Close() error
}

// Skimmer is an Iterator for which a value may cost a read of its own.
type Skimmer interface {
	// SeekKey and NextKey are SeekGE and Next without the value.
	SeekKey(key []byte) []byte
	NextKey() []byte
	// Entry returns the whole entry that they reached.
	Entry() backends.Entry
}
