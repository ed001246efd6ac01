package bbolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"

	"github.com/varve-io/varve/backends"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// seal returns the bytes that end a value, which is given in two parts.
func seal(key, value, tail []byte) (sum [crc32.Size]byte) {
	binary.BigEndian.PutUint32(sum[:], crc32.Update(checksum(key, value), castagnoli, tail))
	return sum
}

// survive turns the panic with which bbolt meets a damaged page into an error.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", backends.ErrCorrupt, cause)
	}
}

type iterator struct {
	cursor *bbolt.Cursor
	space  byte // the first byte of the keys that are wanted; zero for any
	err    error
}

// move makes one move of the cursor and checks the entry that it reaches.
func (i *iterator) move(step func() (key, sealed []byte)) backends.Entry {
	i.err = nil
	defer survive(&i.err)
	key, sealed := step()
	if key == nil {
		return backends.Entry{}
	}
	if i.space != 0 && key[0] != i.space {
		return backends.Entry{} // damage there must not fail this read
	}
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != checksum(key, sealed[:end]) {
		i.err = fmt.Errorf("%w: entry %q fails its checksum", backends.ErrCorrupt, key)
		return backends.Entry{}
	}
	return backends.Entry{Key: key, Value: sealed[:end:end]}
}

func (i *iterator) SeekGE(key []byte) backends.Entry {
	entry := i.move(func() ([]byte, []byte) { return i.cursor.Seek(key) })
	if i.err != nil || bytes.Equal(entry.Key, key) {
		return entry
	}
	if i.checkBefore(key); i.err != nil {
		return backends.Entry{}
	}
	i.cursor.Seek(key)
	return entry
}

// checkBefore follows a seek that has missed its key. A search ends
// between two keys that it compared. If damage misled it, or changed the very
// key that it looks for, one of the two fails its checksum.
func (i *iterator) checkBefore(key []byte) { i.SeekLT(key) }

func (i *iterator) SeekLT(key []byte) backends.Entry {
	return i.move(func() ([]byte, []byte) {
		if found, _ := i.cursor.Seek(key); found == nil {
			return i.cursor.Last()
		}
		return i.cursor.Prev()
	})
}

func (i *iterator) Find(key []byte) backends.Entry {
	entry := i.move(func() ([]byte, []byte) { return i.cursor.Seek(key) })
	if bytes.Equal(entry.Key, key) {
		return entry
	}
	if i.err == nil {
		i.checkBefore(key)
	}
	return backends.Entry{}
}

func (i *iterator) Next() backends.Entry { return i.move(i.cursor.Next) }
func (i *iterator) Prev() backends.Entry { return i.move(i.cursor.Prev) }
func (i *iterator) Bound(from, _ []byte) { i.space = from[0] }
func (i *iterator) Err() error           { return i.err }
func (i *iterator) Close() error         { return nil }
