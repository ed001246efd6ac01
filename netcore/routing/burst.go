package routing

import (
	"time"

	"github.com/varve-io/varve/hlc"
)

// burst is what the messages of one read from a link share: a scratch, one
// reading of each clock, and one update of each counter. A message from a local
// session is a burst of its own.
type burst struct {
	physical         hlc.Time      // zero until read
	now              time.Duration // zero until read
	samples, queries uint64
}

// BeginBurst implements transport.Burster.
func (f *face) BeginBurst() { f.scratch = f.router.takeScratch() }

// EndBurst implements transport.Burster.
func (f *face) EndBurst() {
	f.router.giveBack(f.scratch)
	f.scratch = nil
}

func (r *Router) takeScratch() *scratch { return r.scratches.Get().(*scratch) }

func (r *Router) giveBack(s *scratch) {
	if s.samples > 0 {
		r.counters.samples.Add(s.samples)
	}
	if s.queries > 0 {
		r.counters.queries.Add(s.queries)
	}
	s.burst, s.latest = burst{}, nil
	r.scratches.Put(s)
}

func (b *burst) wallClock(clock *hlc.Clock) hlc.Time {
	if b.physical == 0 {
		b.physical = clock.Physical()
	}
	return b.physical
}

func (b *burst) arrival(r *Router) time.Duration {
	if b.now == 0 {
		b.now = r.now()
	}
	return b.now
}
