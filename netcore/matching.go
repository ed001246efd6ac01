package netcore

import (
	"strings"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/routing"
)

// matcher follows whether a publisher or querier has anyone to talk to.
type matcher struct {
	*handle
	key string
	// watch is what is asked of routing, less its functions.
	watch        routing.Watch
	completeOnly bool
	matching     atomic.Bool
}

func (s *Session) match(kind routing.Kind, key string, o *options) (m *matcher, err error) {
	key = strings.Clone(key)
	m = &matcher{
		key:          key,
		watch:        routing.Watch{Kind: kind, Key: key, Current: true, Future: true, Aggregate: true, Locality: o.locality},
		completeOnly: kind == routing.Queryable && o.target == AllComplete,
	}
	m.handle, err = s.watch(m.reporting(m.matching.Store), nil)
	return m, err
}

// reporting returns a watch that calls changed under the router's lock.
func (m *matcher) reporting(changed func(matching bool)) routing.Watch {
	w, last := m.watch, false
	w.Changed = func(_ string, alive, complete bool) {
		if now := alive && (complete || !m.completeOnly); now != last {
			last = now
			changed(now)
		}
	}
	return w
}

// Key returns the key expression that it was declared on.
func (m *matcher) Key() string { return m.key }

// Matching reports whether a subscriber, or for a querier a queryable of its
// target, is known to exist.
func (m *matcher) Matching() bool { return m.matching.Load() }

// OnMatching calls handler, in order and on a goroutine of its own, each time
// that Matching changes, starting with true if it is true already.
func (m *matcher) OnMatching(handler func(matching bool)) (*Listener, error) {
	box := new(mailbox)
	h, err := m.session.watch(m.reporting(func(matching bool) {
		box.post("", matching, func() {
			if !m.isClosed() {
				handler(matching)
			}
		})
	}), box)
	if err != nil {
		return nil, err
	}
	go func() {
		select {
		case <-m.done:
			_ = h.Close() // never fails
		case <-h.done:
		}
	}()
	return &Listener{h}, nil
}
