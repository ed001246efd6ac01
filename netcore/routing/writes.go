package routing

import (
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/transport"
)

// writeHook takes the queries that stand for a put or delete.
type writeHook struct {
	is   func(parameters string) bool
	take func(*Query)
}

// TakeWrites hands take each query whose parameters satisfy is, instead of
// routing it. The filters for queries and replies do not apply to it.
func (r *Router) TakeWrites(is func(parameters string) bool, take func(*Query)) {
	r.changeHooks(func(h *hooks) { h.writes = &writeHook{is, take} })
}

func (h *writeHook) run(q *Query, s *scratch, flusher *transport.Flusher) {
	key, err := q.from.resolve(q.Request.Key, &s.key)
	if err == nil {
		err = keyexpr.Validate(key)
	}
	if err == nil {
		err = q.from.asked.add(q)
	}
	if err != nil {
		q.end(err, true, flusher)
		return
	}
	q.Request.Key.Scope, q.Request.Key.Suffix, q.isWrite = 0, key, true
	h.take(q)
}
