package ledger

import (
	"hash/maphash"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

const (
	// A bucket fills two cache lines, and the largest table takes 32 MiB.
	headsPerBucket = 5
	minHeadBuckets = 1 << 6
	maxHeadBuckets = 1 << 18
	maxHeadClocks  = 1 << 12
	// warmRun is the most keys that warm takes.
	warmRun = 32
)

// headCache remembers the kind and timestamp of the records written lately,
// which is all that a merge needs of the record that it replaces. Reading one
// from a disk costs more than the rest of a write together.
//
// Keys are known by 96 bits of hash, under seeds that no sender can learn. A nil
// cache remembers nothing.
type headCache struct {
	seeds   [2]maphash.Seed
	buckets []headBucket
	used    int
	clocks  []hlc.ID
	places  map[hlc.ID]uint16 // in clocks
	found   backends.Event
	warmed  uint64 // keeps warm's loads from being optimized away
}

type headBucket struct {
	heads [headsPerBucket]head
	_     [8]byte
}

type head struct {
	hash  uint64
	time  hlc.Time
	check uint32
	clock uint16
	kind  backends.Kind
	used  bool
}

// reset forgets everything.
func (c *headCache) reset() {
	if c != nil {
		*c = headCache{
			seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
			buckets: make([]headBucket, minHeadBuckets), places: map[hlc.ID]uint16{},
		}
	}
}

func (c *headCache) name(key string) head {
	return head{hash: maphash.String(c.seeds[0], key), check: uint32(maphash.String(c.seeds[1], key))}
}

// warm brings the buckets of some keys into the processor's cache. Loads that
// nothing waits for overlap, where each find would wait for its own.
func (c *headCache) warm(groups []group) {
	if c == nil {
		return
	}
	var places [warmRun]uint64
	for i, g := range groups {
		places[i] = maphash.String(c.seeds[0], g.key) & uint64(len(c.buckets)-1)
	}
	for _, place := range places[:len(groups)] {
		heads := &c.buckets[place].heads
		c.warmed += heads[0].hash + heads[headsPerBucket-1].hash
	}
}

// slot returns where name is, else a free place, else one to take over.
func (c *headCache) slot(name head) (slot *head, found bool) {
	heads := &c.buckets[name.hash&uint64(len(c.buckets)-1)].heads
	slot = &heads[name.check%headsPerBucket]
	for i := range heads {
		if h := &heads[i]; !h.used {
			slot = h
		} else if h.hash == name.hash && h.check == name.check {
			return h, true
		}
	}
	return slot, false
}

// find returns key's record without its value, valid until the next find, or
// nil if only the store can tell.
func (c *headCache) find(key string) *backends.Event {
	if c == nil {
		return nil
	}
	h, found := c.slot(c.name(key))
	if !found {
		return nil
	}
	c.found = backends.Event{Key: key, Kind: h.kind, Timestamp: hlc.Timestamp{Time: h.time, ID: c.clocks[h.clock]}}
	return &c.found
}

// set notes key's new record, or with nil that it has none.
func (c *headCache) set(key string, record *backends.Event) {
	if c == nil {
		return
	}
	if record == nil || !record.Base.IsZero() {
		if h, found := c.slot(c.name(key)); found {
			h.used = false
			c.used--
		}
		return
	}
	clock := c.clockPlace(record.Timestamp.ID) // first, since it may change the seeds
	h := c.name(key)
	h.time, h.clock, h.kind, h.used = record.Timestamp.Time, clock, record.Kind, true
	if c.put(h); c.used > 2*len(c.buckets) && len(c.buckets) < maxHeadBuckets {
		c.grow()
	}
}

func (c *headCache) put(h head) {
	slot, _ := c.slot(h)
	if !slot.used {
		c.used++
	}
	*slot = h
}

func (c *headCache) grow() {
	old := c.buckets
	c.buckets, c.used = make([]headBucket, 2*len(old)), 0
	for i := range old {
		for _, h := range old[i].heads {
			if h.used {
				c.put(h)
			}
		}
	}
}

func (c *headCache) clockPlace(id hlc.ID) uint16 {
	place, known := c.places[id]
	if !known {
		if len(c.clocks) == maxHeadClocks {
			c.reset()
		}
		place = uint16(len(c.clocks))
		c.clocks, c.places[id] = append(c.clocks, id), place
	}
	return place
}
