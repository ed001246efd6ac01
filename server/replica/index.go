package replica

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// The ledger knows only which keys changed in each second, since an index entry
// per event would triple the cost of a write. Alignment needs events in time
// order, so an index of the seconds in question is sorted on demand, and kept
// while pulls use it.

// indexLimits bound the memory of indexes. Tests shrink them.
type indexLimits struct {
	// runEvents is how many events an index of several seconds may hold.
	runEvents int64
	// bytes is the size of one index. A second that needs more takes several.
	bytes int
	// cacheFrom is the number of events from which an index is worth keeping.
	cacheFrom int
}

var defaultIndexLimits = indexLimits{runEvents: 1 << 15, bytes: 64 << 20, cacheFrom: 128}

const (
	// cachedIndexes and cachedFullIndexes bound the cache by number and by size.
	cachedIndexes     = 64
	cachedFullIndexes = 4
	// maxIndexedBody is the size up to which an index holds an event itself, and
	// maxIndexedFarBody that where reading it again would take a request.
	maxIndexedBody    = 1024
	maxIndexedFarBody = 8 << 10
	fraction          = hlc.Second - 1
)

// index lists the events of a range in order. Only epoch and idle ever change.
type index struct {
	alignment.Range
	places []place
	text   []byte
	bodies bool
	// sum is that of the range's seconds when they were read.
	sum alignment.Summary
	// epoch is the last at which the index was known to be whole.
	epoch uint64
	idle  bool
}

type place struct {
	alignment.Position
	offset        uint32
	keyLen, total uint32
}

func positionOf(set ledger.Set, e *backends.Event) alignment.Position {
	return alignment.Position{Time: e.Origin().Time, Hash: set.Fingerprint(e)}
}

func (in *index) key(at *place) string { return binenc.Alias(in.text[at.offset:][:at.keyLen]) }

// body returns the encoded event, if the index holds it.
func (in *index) body(at *place) []byte { return in.text[at.offset:][at.keyLen:at.total] }

func (in *index) size() int { return len(in.text) + len(in.places)*int(unsafe.Sizeof(place{})) }

func (in *index) sort() {
	slices.SortFunc(in.places, func(a, b place) int { return a.Compare(b.Position) })
}

// shrink gives up the later half of the range.
func (in *index) shrink() {
	in.sort()
	in.places = in.places[:(len(in.places)+1)/2]
	in.To = in.places[len(in.places)-1].Position
	text := make([]byte, 0, len(in.text))
	for i := range in.places {
		at := &in.places[i]
		text, at.offset = append(text, in.text[at.offset:][:at.total]...), uint32(len(text))
	}
	in.text = text
}

type indexCache struct {
	limits indexLimits
	epoch  atomic.Uint64

	mu sync.Mutex
	// indexes holds the most recently used last.
	indexes []*index
}

// release drops the indexes that were not used since the call before. It does
// not wait for one that is being built.
func (c *indexCache) release() {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	c.indexes = slices.DeleteFunc(c.indexes, func(in *index) bool { return in.idle })
	for _, in := range c.indexes {
		in.idle = true
	}
}

// take removes and returns a cached index that holds p.
func (c *indexCache) take(set alignment.Set, p alignment.Position, bodies bool) *index {
	for i, in := range slices.Backward(c.indexes) {
		if in.Set == set && (in.bodies || !bodies) && in.From.Compare(p) <= 0 && p.Compare(in.To) <= 0 {
			c.indexes = slices.Delete(c.indexes, i, i+1)
			return in
		}
	}
	return nil
}

// lastCut returns where the cached part of p's second that is nearest before p
// ends, or else the start of that second.
func (c *indexCache) lastCut(set alignment.Set, p alignment.Position, bodies bool) alignment.Position {
	cut := alignment.Position{Time: p.Time &^ fraction}
	for _, in := range c.indexes {
		if in.Set == set && in.bodies == bodies && cut.Compare(in.To) <= 0 && in.To.Compare(p) < 0 {
			cut = in.To.Next()
		}
	}
	return cut
}

func (c *indexCache) keep(in *index, limits indexLimits) {
	c.indexes, in.idle = append(c.indexes, in), false
	size := 0
	for i, kept := range slices.Backward(c.indexes) {
		if size += kept.size(); size > cachedFullIndexes*limits.bytes || len(c.indexes)-i > cachedIndexes {
			c.indexes = slices.Delete(c.indexes, 0, i+1)
			return
		}
	}
}

// walk visits the events of r in order, until visit returns false.
func (s *snapshot) walk(r alignment.Range, bodies bool, visit func(*index, *place) bool) error {
	for from := r.From; ; {
		in, err := s.indexAt(r.Set, from, r.To.Time|fraction, bodies)
		if err != nil {
			return err
		}
		first, _ := slices.BinarySearchFunc(in.places, from, func(at place, p alignment.Position) int { return at.Compare(p) })
		for i := first; i < len(in.places); i++ {
			if at := &in.places[i]; at.Compare(r.To) > 0 || !visit(in, at) {
				return nil
			}
		}
		if in.To.Compare(r.To) >= 0 {
			return nil
		}
		from = in.To.Next()
	}
}

// indexAt returns an index that holds p. Large ones are built one at a time,
// which bounds their memory and keeps two pulls from building the same one.
func (s *snapshot) indexAt(set alignment.Set, p alignment.Position, end hlc.Time, bodies bool) (*index, error) {
	c := &s.store.index
	limits := cmp.Or(c.limits, defaultIndexLimits)
	if sum, err := s.Sum(set, p.Time, end); err != nil {
		return nil, err
	} else if sum.Count < uint64(limits.cacheFrom) {
		limits.bytes = math.MaxInt32
		return s.buildIndex(set, p, end, bodies, limits)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	in, err := s.cachedIndex(set, p, bodies)
	// Each second is cut at the same places, whichever part is asked for first.
	for from := c.lastCut(set, p, bodies); err == nil; from, in = in.To.Next(), nil {
		if in == nil {
			in, err = s.cachedIndex(set, from, bodies)
		}
		if in == nil && err == nil {
			in, err = s.buildIndex(set, from, end, bodies, limits)
		}
		if err != nil {
			break
		}
		if len(in.places) >= limits.cacheFrom {
			c.keep(in, limits)
		}
		if p.Compare(in.To) <= 0 {
			return in, nil
		}
	}
	return nil, err
}

// cachedIndex takes an index out of the cache, unless it has missed a change
// from before the snapshot's epoch.
func (s *snapshot) cachedIndex(set alignment.Set, p alignment.Position, bodies bool) (*index, error) {
	in := s.store.index.take(set, p, bodies)
	if in == nil || in.epoch >= s.epoch {
		return in, nil
	}
	// A value can be repaired without a change to any sum.
	sum, err := s.Sum(set, in.From.Time, in.To.Time)
	if err != nil || sum != in.sum || in.bodies {
		return nil, err
	}
	in.epoch = s.epoch
	return in, nil
}

func (s *snapshot) buildIndex(set alignment.Set, from alignment.Position, end hlc.Time, bodies bool, limits indexLimits) (*index, error) {
	of, span := ledgerSet(set), backends.Span{From: from.Time &^ fraction, To: end}
	var count int64
	err := s.data.Cells(of, ledger.Seconds, span, func(start hlc.Time, sum ledger.Sum) bool {
		if count > 0 && count+sum.Count > limits.runEvents {
			span.To = start - 1
			return false
		}
		count += sum.Count
		return true
	})
	in := &index{Range: alignment.TimeRange(set, 0, span.To), bodies: bodies, epoch: s.epoch}
	if in.From = from; err != nil || count == 0 {
		return in, err
	}
	in.places = make([]place, 0, min(count, int64(limits.bytes/64)))
	largest := maxIndexedBody
	if s.far() {
		largest = maxIndexedFarBody
	}
	for e, err := range s.data.Events(of, span, backends.Detail(bodies)) {
		if err != nil {
			return nil, err
		}
		at := place{Position: positionOf(of, e), offset: uint32(len(in.text))}
		if at.Compare(in.From) < 0 || at.Compare(in.To) > 0 {
			continue
		}
		if in.text = append(in.text, e.Key...); bodies && e.Size() <= largest {
			in.text = e.Append(in.text, hlc.Timestamp{})
		}
		at.keyLen, at.total = uint32(len(e.Key)), uint32(len(in.text))-at.offset
		if in.places = append(in.places, at); in.size() > limits.bytes {
			in.shrink()
		}
	}
	in.sort()
	in.sum, err = s.Sum(set, in.From.Time, in.To.Time)
	return in, err
}
