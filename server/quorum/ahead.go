package quorum

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

const (
	// A stamp is remembered for at least aheadMemory, or maxAhead later ones,
	// which is more than a lane has under way.
	aheadMemory = time.Minute
	maxAhead    = maxLaneBytes / jobOverhead
)

// ahead stamps the writes that must follow a timestamp beyond the drift limit.
// Each key has a clock of its own for that, so one fast clock drags neither this
// node's nor any other key into the future. It remembers its stamps, since a
// probe does not see the writes that are still on their way.
type ahead struct {
	used atomic.Bool

	mu          sync.Mutex
	young, old  keyexpr.Tree[hlc.Timestamp]
	youngerThan time.Time
}

// newest returns the later of t and the remembered stamps that bear on key.
func (a *ahead) newest(key string, t hlc.Timestamp) hlc.Timestamp {
	if !a.used.Load() {
		return t
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.raise(key, t)
}

func (a *ahead) raise(key string, t hlc.Timestamp) hlc.Timestamp {
	if a.young.Len() >= maxAhead || time.Since(a.youngerThan) > aheadMemory {
		a.old, a.young, a.youngerThan = a.young, keyexpr.Tree[hlc.Timestamp]{}, time.Now()
		a.used.Store(a.old.Len() > 0)
	}
	for _, stamps := range []*keyexpr.Tree[hlc.Timestamp]{&a.young, &a.old} {
		stamps.Intersecting(key, func(_ string, stamp hlc.Timestamp) bool {
			t = later(t, stamp)
			return true
		})
	}
	return t
}

// after stamps key just after t. A key that was forgotten draws a new clock id,
// so no stamp is given twice.
func (a *ahead) after(key string, t hlc.Timestamp) hlc.Timestamp {
	a.mu.Lock()
	defer a.mu.Unlock()
	t = a.raise(key, t)
	stamp, known := a.young.Get(key)
	if !known {
		stamp.ID = hlc.NewID()
	}
	stamp.Time = min(t.Time, hlc.MaxTime-1) + 1
	a.young.Set(strings.Clone(key), stamp)
	a.used.Store(true)
	return stamp
}
