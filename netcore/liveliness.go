package netcore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/netcore/routing"
)

// Liveliness declares and watches tokens: keys that exist for as long as their
// declarer is alive and in reach.
type Liveliness struct{ session *Session }

// Liveliness returns the session's liveliness API.
func (s *Session) Liveliness() Liveliness { return Liveliness{s} }

// Token is a declared token.
type Token struct{ *handle }

// Token declares a token.
func (l Liveliness) Token(key string) (*Token, error) {
	h, err := l.session.declare(&routing.Entity{Kind: routing.Token, Key: key})
	if err != nil {
		return nil, err
	}
	return &Token{h}, nil
}

// Subscribe calls handler with a Put when a token that intersects keyExpr
// appears, and a Delete when it goes. The calls come in order, on a goroutine of
// the subscriber's own, and the samples are the handler's to keep.
func (l Liveliness) Subscribe(keyExpr string, handler func(*Sample), opts ...Option) (*Subscriber, error) {
	o, box := options{}.with(opts), new(mailbox)
	w := routing.Watch{Kind: routing.Token, Key: keyExpr, Current: o.history, Future: true, Locality: o.locality}
	w.Changed = func(key string, alive, _ bool) {
		sample := &Sample{Kind: Delete}
		if alive {
			sample.Kind = Put
		}
		var inside bool
		if sample.Key, inside = l.session.namespace.unwrap(key); inside {
			box.post(key, alive, func() { handler(sample) })
		}
	}
	h, err := l.session.watch(w, box)
	if err != nil {
		return nil, err
	}
	return &Subscriber{h}, nil
}

// Get yields a reply for each live token that intersects keyExpr, in key order.
func (l Liveliness) Get(ctx context.Context, keyExpr string, opts ...Option) iter.Seq2[*Reply, error] {
	return func(yield func(*Reply, error) bool) {
		keys, err := l.alive(ctx, keyExpr, options{}.with(opts))
		for _, key := range keys {
			if !yield(&Reply{Sample: Sample{Key: key}}, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (l Liveliness) alive(ctx context.Context, keyExpr string, o options) ([]string, error) {
	s := l.session
	var keys []string
	finished := make(chan bool, 1)
	h, err := s.watch(routing.Watch{
		Kind: routing.Token, Key: keyExpr, Current: true, Locality: o.locality,
		Changed: func(key string, _, _ bool) {
			if key, inside := s.namespace.unwrap(key); inside {
				keys = append(keys, key)
			}
		},
		Finished: func(partial bool) { finished <- partial },
	}, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = h.Close() }() // never fails
	timeout := time.NewTimer(cmp.Or(max(o.timeout, 0), s.node.cfg.QueryTimeout))
	defer timeout.Stop()
	select {
	case partial := <-finished:
		if slices.Sort(keys); partial {
			err = fmt.Errorf("some tokens may be missing: %w", ErrNotConnected)
		}
		return keys, err
	case <-timeout.C:
		return nil, ErrTimeout
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-h.done:
		return nil, ErrClosed
	}
}
