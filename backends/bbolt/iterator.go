package bbolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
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

type iterator struct {
	file   *file
	cursor *bbolt.Cursor
	space  byte // the first byte of the keys that are wanted; zero for any
	err    error
}

// move makes one move of the cursor and checks the entry that it reaches.
func (i *iterator) move(step func() (key, sealed []byte)) backends.Entry {
	i.err = nil
	defer i.file.survive(&i.err, debug.SetPanicOnFault(true))
	key, sealed := step()
	if key == nil {
		return backends.Entry{}
	}
	end, foreign := len(sealed)-crc32.Size, i.space != 0 && key[0] != i.space
	switch whole := intact(key, sealed); {
	case whole && foreign:
	case whole:
		return backends.Entry{Key: key, Value: sealed[:end:end]}
	case foreign && ordered.IsSpace(key[0]) && len(key) <= bbolt.MaxKeySize && !intact(append([]byte{i.space}, key[1:]...), sealed):
		// Damage in another space must not fail this read.
	default:
		i.err = fmt.Errorf("%w: entry %.200q fails its checksum", backends.ErrCorrupt, key)
		i.file.alarm(i.err)
	}
	return backends.Entry{}
}

func intact(key, sealed []byte) bool {
	end := len(sealed) - crc32.Size
	return end >= 0 && binary.BigEndian.Uint32(sealed[end:]) == checksum(key, sealed[:end])
}

func (i *iterator) SeekGE(key []byte) backends.Entry {
	entry := i.move(func() ([]byte, []byte) { return i.cursor.Seek(key) })
	if i.err != nil || bytes.Equal(entry.Key, key) {
		return entry
	}
	if i.checkBefore(key); i.err != nil {
		return backends.Entry{}
	}
	return i.move(func() ([]byte, []byte) { return i.cursor.Seek(key) })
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
