package memory

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/varve-io/varve/backends"
)

// item is a key followed by its value in one allocation, which never changes.
// One pointer an item keeps the collector's work small.
type item struct {
	bytes            *byte
	keyLen, valueLen uint32
}

func newItem(both []byte, keyLen int) item {
	return item{unsafe.SliceData(both), uint32(keyLen), uint32(len(both) - keyLen)}
}

func (i item) key() string { return unsafe.String(i.bytes, i.keyLen) }

func (i item) entry() backends.Entry {
	both := unsafe.Slice(i.bytes, i.keyLen+i.valueLen)
	return backends.Entry{Key: both[:i.keyLen:i.keyLen], Value: both[i.keyLen:]}
}

// pageItems makes a page just fill one of the allocator's size classes.
const pageItems = 99

// page holds, sorted, the items above low and up to high. A search in a plain
// B-tree of items misses the cache at nearly every key that it compares. Here
// all keys share the bounds' common prefix, and the four bytes after it stand
// in a small array of their own, which settles most comparisons.
type page struct {
	items     [pageItems]item
	low, high string
	epoch     uint64 // only the map of this epoch may change the page
	prefix    int32
	count     int32
	heads     [pageItems]uint32
}

func (p *page) head(key string) uint32 {
	var b [4]byte
	copy(b[:], key[p.prefix:])
	return binary.BigEndian.Uint32(b[:])
}

// search returns the place of the first item that is not below key, which must
// lie within the bounds.
func (p *page) search(key string) (at int, found bool) {
	head, end := p.head(key), int(p.count)
	for at < end {
		middle, order := (at+end)/2, -1
		if p.heads[middle] > head {
			order = 1
		} else if p.heads[middle] == head {
			order = strings.Compare(p.items[middle].key(), key)
		}
		switch {
		case order == 0:
			return middle, true
		case order < 0:
			at = middle + 1
		default:
			end = middle
		}
	}
	return at, false
}

func (p *page) insert(at int, it item) {
	_ = slices.Insert(p.items[:p.count], at, it)
	_ = slices.Insert(p.heads[:p.count], at, p.head(it.key()))
	p.count++
}

func (p *page) remove(at int) {
	_ = slices.Delete(p.items[:p.count], at, at+1)
	_ = slices.Delete(p.heads[:p.count], at, at+1)
	p.count--
}

func (p *page) setBounds(low, high string) {
	prefix := int32(0)
	for int(prefix) < min(len(low), len(high)) && low[prefix] == high[prefix] {
		prefix++
	}
	p.low, p.high = low, high
	if prefix != p.prefix {
		p.prefix = prefix
		for i, it := range p.items[:p.count] {
			p.heads[i] = p.head(it.key())
		}
	}
}

// split moves the lower half of the items to a new page.
func (p *page) split() *page {
	lower, half := new(*p), int(p.count)/2
	clear(lower.items[half:])
	_ = slices.Delete(p.items[:p.count], 0, half)
	_ = slices.Delete(p.heads[:p.count], 0, half)
	lower.count, p.count = int32(half), p.count-int32(half)
	middle := strings.Clone(lower.items[half-1].key())
	lower.setBounds(p.low, middle)
	p.setBounds(middle, p.high)
	return lower
}
