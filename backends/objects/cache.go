package objects

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cacheBytes bounds the unpacked parts of segments that an archive keeps.
const cacheBytes = 48 << 20

// cache holds parts of segments. A segment's name is never used for other content.
type cache struct {
	mu    sync.Mutex
	parts *simplelru.LRU[partName, part]
	bytes int
}

type partName struct {
	segment string
	offset  int64
}

// part is a block or an index.
type part struct {
	block []byte
	runs  []run
	size  int
}

func newCache() *cache {
	c := new(cache)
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
	if err != nil || p.size > cacheBytes/2 {
		return p, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.parts.Contains(name) {
		c.parts.Add(name, p)
		for c.bytes += p.size; c.bytes > cacheBytes; {
			c.parts.RemoveOldest()
		}
	}
	return p, nil
}
