package advanced

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
)

const (
	// maxTracks bounds the publishers that a Recoverer follows. Past it, one is
	// forgotten, and treated as new if it is heard from again.
	maxTracks = 1 << 16
	// maxGaps bounds the open gaps of one publisher. Past it the oldest is given up.
	maxGaps = 1024
	// maxRecoveries bounds the queries that run at once.
	maxRecoveries = 16
	retryPause    = time.Second
	// ownCacheOnly is a parameter that asks storages to leave a query to the publisher.
	ownCacheOnly = "_publisher"
)

// Store is what a Recoverer recovers for. It orders samples by timestamp
// itself, so nothing is held back for it.
type Store interface {
	// Recovered borrows a sample that was missed. It has a timestamp.
	Recovered(sample *netcore.Sample)
	// Lost hears of samples that no cache has any more.
	Lost(Miss)
	// Newest returns the source and timestamp of a key's newest sample, if any.
	Newest(key string) (netcore.Source, hlc.Timestamp)
}

// Recoverer fetches from publishers' caches what a store has missed.
//
// A stock publisher's cached copy has no timestamp unless its node stamps. Such
// a sample is placed just after the last one that came from that publisher, so it
// can undo nothing that may have followed it. If there is none, it is left out.
type Recoverer struct {
	session *netcore.Session
	keyExpr string
	store   Store
	parts   []io.Closer
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	tracks  map[origin]*track
	queue   []*track
	running int
}

// NewRecoverer follows the publishers under keyExpr. Show it each live sample.
func NewRecoverer(session *netcore.Session, keyExpr string, store Store) (*Recoverer, error) {
	r := &Recoverer{session: session, keyExpr: keyExpr, store: store, tracks: map[origin]*track{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	err := keep(&r.parts)(session.Subscribe(publishersOf(keyExpr), r.heartbeat))
	if err == nil {
		err = keep(&r.parts)(session.Liveliness().Subscribe(publishersOf(keyExpr), r.token, netcore.WithHistory()))
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close stops the recoverer, and waits for its calls of the store.
func (r *Recoverer) Close() error {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.workers.Wait()
	return closeAll(r.parts)
}

// Observe notes a live sample that has a source, and the timestamp it was stored with.
func (r *Recoverer) Observe(key string, source netcore.Source, stamp hlc.Timestamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.track(originOf(source), key)
	gaps := len(t.gaps)
	t.enter(mark{source.Sequence, stamp})
	if len(t.gaps) > gaps || t.wanted {
		r.want(t)
	}
}

// KeyOf returns the key of the publisher that a request names, if it is known.
// A nil Recoverer knows none.
func (r *Recoverer) KeyOf(request *Request) (key string, known bool) {
	if r == nil {
		return "", false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tracks[request.publisher]; t != nil {
		return t.key, true
	}
	return "", false
}

func (r *Recoverer) track(o origin, key string) *track {
	t := r.tracks[o]
	if t == nil {
		for other := range r.tracks {
			if len(r.tracks) < maxTracks {
				break
			}
			delete(r.tracks, other)
		}
		t = &track{origin: o, key: strings.Clone(key)}
		r.tracks[o] = t
	}
	return t
}

func (r *Recoverer) heartbeat(beat *netcore.Sample) {
	if o, last, ok := parseHeartbeat(beat); ok {
		r.announced(beat.Key, o, &last)
	}
}

func (r *Recoverer) token(token *netcore.Sample) {
	if _, o, _ := parseKey(token.Key); token.Kind == netcore.Put && !o.id.IsZero() {
		r.announced(token.Key, o, nil)
	}
}

// announced notes that a publisher is in reach, and perhaps its last number.
func (r *Recoverer) announced(key string, o origin, last *uint32) {
	key, _, _ = parseKey(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.track(o, key); last == nil || t.wanted || !t.started || after(*last, t.highest.number) {
		t.target = last
		r.want(t)
	}
}

// want has a worker ask t's publisher.
func (r *Recoverer) want(t *track) {
	if t.wanted = true; t.queued || r.ctx.Err() != nil || len(r.queue) == maxTracks || time.Now().Before(t.notBefore) {
		return
	}
	t.queued, r.queue = true, append(r.queue, t)
	if r.running < maxRecoveries {
		r.running++
		r.workers.Go(r.work)
	}
}

func (r *Recoverer) work() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.queue) > 0 && r.ctx.Err() == nil {
		t := r.queue[0]
		r.queue = r.queue[1:]
		selector, upTo, target := t.selector(), t.highest.number, t.target
		t.wanted, t.target = false, nil

		r.mu.Unlock()
		whole := r.fetch(t, selector)
		r.mu.Lock()

		if t.queued = false; !whole {
			t.wanted, t.notBefore = true, time.Now().Add(retryPause)
			continue
		}
		if target != nil && (!t.started || after(*target, t.highest.number)) {
			// The heartbeat told of more than the cache had. Asking again would not help.
			if t.started {
				t.gaps = append(t.gaps, gap{above: t.highest, last: *target})
			}
			t.started, t.highest.number, upTo = true, *target, *target
		}
		r.giveUp(t, upTo)
		if t.wanted || len(t.gaps) > 0 {
			r.want(t)
		}
	}
	r.running--
}

// giveUp reports the gaps that a whole answer has left open.
func (r *Recoverer) giveUp(t *track, upTo uint32) {
	t.gaps = slices.DeleteFunc(t.gaps, func(g gap) bool {
		asked := !after(g.last, upTo)
		if asked && !g.leading {
			r.store.Lost(Miss{netcore.Source{ID: t.id, Entity: t.entity, Sequence: g.above.number + 1}, g.last - g.above.number})
		}
		return asked
	})
}

func (r *Recoverer) fetch(t *track, selector string) (whole bool) {
	whole = true
	for reply, err := range r.session.Get(r.ctx, selector, askOptions(defaultTimeout)...) {
		if err != nil {
			whole = false
		} else if reply.Key == t.key && keyexpr.Intersects(r.keyExpr, reply.Key) && r.place(t, &reply.Sample) {
			r.store.Recovered(&reply.Sample)
		}
	}
	return whole
}

// place reports whether a cached sample is one that was missed, and gives it a
// timestamp if it has none.
func (r *Recoverer) place(t *track, s *netcore.Sample) bool {
	if !t.numbered || originOf(s.Source) != t.origin {
		return !s.Timestamp.IsZero()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, missing := t.before(s.Source.Sequence)
	if !missing {
		return false
	}
	if s.Timestamp.IsZero() && previous.stamp.IsZero() {
		if source, stamp := r.store.Newest(s.Key); originOf(source) == t.origin && after(s.Source.Sequence, source.Sequence) {
			previous = mark{source.Sequence, stamp}
		}
	}
	if s.Timestamp.IsZero() && !previous.stamp.IsZero() {
		s.Timestamp = previous.stamp
		s.Timestamp.Time += hlc.Time(s.Source.Sequence - previous.number)
	}
	t.enter(mark{s.Source.Sequence, s.Timestamp})
	return !s.Timestamp.IsZero()
}
