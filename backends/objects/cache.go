package objects

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// cacheBytes bounds the unpacked parts of segments that an archive keeps, and
	// aheadBytes the packed ones that it has read ahead.
	cacheBytes = 48 << 20
	aheadBytes = 16 << 20
)

// cache holds parts of segments. A segment's name is never used for other content.
type cache struct {
	mu           sync.Mutex
	parts        *simplelru.LRU[partName, part]
	bytes, limit int
}

type partName struct {
	segment string
	offset  int64
}

// part is a block, a page of an index, or what follows a frame.
type part struct {
	block []byte
	runs  []run
	size  int
}

func newCache(limit int) *cache {
	c := &cache{limit: limit}
	c.parts, _ = simplelru.NewLRU(math.MaxInt32, func(_ partName, p part) { c.bytes -= p.size }) // fails only for no room
	return c
}

// get returns the part, which it loads if need be.
func (c *cache) get(name partName, load func() (part, error)) (part, error) {
	c.mu.Lock()
	p, ok := c.parts.Get(name)
	c.mu.Unlock()
	if ok {
		return p, nil
	}
	p, err := load()
	if err == nil {
		c.add(name, p)
	}
	return p, err
}

func (c *cache) add(name partName, p part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.size <= c.limit/2 && !c.parts.Contains(name) {
		c.parts.Add(name, p)
		for c.bytes += p.size; c.bytes > c.limit; {
			c.parts.RemoveOldest()
		}
	}
}

// take removes the part, and returns it or the zero one.
func (c *cache) take(name partName) part {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, _ := c.parts.Peek(name)
	c.parts.Remove(name)
	return p
}
