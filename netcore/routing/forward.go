package routing

import (
	"slices"
	"time"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

// greetingID is the interest that peers answer for each other unasked.
const greetingID = 0

// forwarding is what a gateway or fellow peer has been asked. A gateway sends
// declarations only on request, so a client or peer passes on the interests of
// its own sessions and clients.
type forwarding struct {
	forwards    map[uint32]*forward
	lastForward uint32
	// settled counts the answered interests on exactly one key. While there is
	// one, traffic on that key goes up only if a declaration calls for it.
	settled [kinds]map[string]int
	scopes  map[string]uint16 // our aliases
}

func newForwarding() forwarding {
	return forwarding{
		forwards: map[uint32]*forward{},
		settled:  [kinds]map[string]int{{}, {}, {}},
		scopes:   map[string]uint16{},
	}
}

type forward struct {
	interest *interest
	to       *face
	id       uint32
	// late is set if the gateway came after the interest, so that all it says is news.
	late     bool
	answered bool
}

func (i *interest) goesUp() bool {
	return (i.face.role == session || i.face.role == client) && i.face.locality != LocalOnly
}

// askGateways passes a new interest on.
func (r *Router) askGateways(i *interest) {
	if !i.goesUp() {
		return
	}
	for _, f := range r.outward {
		if (f.role == gateway || !f.greeted && !i.future && i.wants(Token)) && i.mayCross(filter.Egress, f) {
			r.forward(i, f).late = false
			i.awaited++
		}
	}
	i.partial = r.cfg.Mode == wire.Client && len(r.outward) == 0
	if i.awaited == 0 || !i.current || i.face.role == session && !i.future {
		return // a session's liveliness query keeps its own time
	}
	i.timer = time.AfterFunc(r.cfg.InterestTimeout, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i.face.interests[i.id] == i && !i.active {
			r.cfg.Logger.Warn("a gateway did not answer an interest in time", "key", i.key, "timeout", r.cfg.InterestTimeout)
			for _, fw := range i.forwards {
				fw.late = true
			}
			i.partial = true
			r.answer(i)
		}
	})
}

// forward always asks for the present state too. A token that was alive before
// is then in our table, and its end needs no special form.
func (r *Router) forward(i *interest, to *face) *forward {
	to.lastForward++
	fw := &forward{interest: i, to: to, id: to.lastForward, late: true}
	to.forwards[fw.id] = fw
	i.forwards = append(i.forwards, fw)

	m := wire.Interest{ID: fw.id, Current: true, Future: i.future, QoS: wire.ControlQoS}
	m.Options = i.options &^ (wire.Aggregate | wire.Restricted | wire.WantKeyExprs)
	if i.key != "" {
		m.Options |= wire.Restricted
		m.Key.Suffix = i.key
		if i.future && !i.wants(Token) {
			to.giveAlias(i.key) // the key of a publisher or querier, which will be used often
		}
	}
	to.control(&m)
	return fw
}

// noteAnswer sorts a declaration from f. It says whether it belongs in the
// tables, and whether it was there before anyone here was listening.
func (r *Router) noteAnswer(f *face, kind Kind, key string, m *wire.Declare) (keep, history bool) {
	fw := f.forwards[m.InterestID]
	switch {
	case m.HasInterest && fw != nil && !fw.interest.future:
		if i := fw.interest; kind == Token {
			if i.found == nil {
				i.found = map[string]struct{}{}
			}
			i.found[key] = struct{}{}
		}
		return false, false
	case m.HasInterest && fw != nil:
		// A stock peer may send the end of its answer first. What follows is news
		// to an asker that wanted the present state.
		return true, !fw.late && (!fw.answered || !fw.interest.current)
	case m.HasInterest && m.InterestID != greetingID:
		return false, false // for an interest that has ended
	}
	return f.role != gateway || r.isWatched(kind, key), false
}

// isWatched reports whether gateways would tell us of the end of a declaration.
func (r *Router) isWatched(kind Kind, key string) bool {
	for i := range r.interestsIn(kind, key) {
		if i.goesUp() {
			return true
		}
	}
	return false
}

// answered takes note of a DeclareFinal.
func (r *Router) answered(f *face, id uint32) {
	if id == greetingID && f.role == fellowPeer {
		r.markGreeted(f)
		r.invalidateRoutes()
	}
	if fw := f.forwards[id]; fw != nil && !fw.answered {
		fw.answered = true
		r.settle(fw, +1)
		r.stopAwaiting(fw)
	}
}

func (r *Router) markGreeted(f *face) {
	if !f.greeted {
		f.greeted = true
		r.notify(f, Ready)
	}
}

func (r *Router) stopAwaiting(fw *forward) {
	i := fw.interest
	if fw.late {
		return
	}
	if i.awaited--; i.awaited == 0 && !i.active {
		if i.timer != nil {
			i.timer.Stop()
		}
		r.answer(i)
	}
}

func (r *Router) settle(fw *forward, change int) {
	i := fw.interest
	for _, kind := range [...]Kind{Subscriber, Queryable} {
		if counts := fw.to.settled[kind]; i.future && i.wants(kind) {
			if counts[i.key] += change; counts[i.key] == 0 {
				delete(counts, i.key)
			}
			r.generations[kind].Add(1)
		}
	}
}

// recall cancels what was forwarded for i, and forgets the declarations that
// no gateway will keep up to date any more.
func (r *Router) recall(i *interest) {
	if i.timer != nil {
		i.timer.Stop()
	}
	for _, fw := range i.forwards {
		delete(fw.to.forwards, fw.id)
		if i.future {
			fw.to.control(&wire.Interest{ID: fw.id, QoS: wire.ControlQoS})
		}
		if fw.answered {
			r.settle(fw, -1)
		}
	}
	if len(i.forwards) == 0 || !i.future {
		return
	}
	i.forwards = nil
	var stale []*holder
	for _, s := range slices.Backward(announceOrder) {
		if !i.wants(s.kind) {
			continue
		}
		for res := range r.matchingAt(s, i.key) {
			for _, h := range res.holders {
				if h.face != nil && h.face.role == gateway && !r.isWatched(s.kind, res.key) {
					stale = append(stale, h)
				}
			}
		}
	}
	for _, h := range stale {
		r.undeclare(h.face, entityID{h.resource.kind, h.declaredAs})
	}
}

// abandonForwards stops waiting for a face that has closed.
func (r *Router) abandonForwards(f *face) {
	for _, fw := range f.forwards {
		i := fw.interest
		i.forwards = slices.DeleteFunc(i.forwards, func(other *forward) bool { return other == fw })
		if !fw.answered {
			i.partial = true
			r.stopAwaiting(fw)
		}
	}
}
