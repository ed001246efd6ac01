package netcore

import "github.com/varve-io/varve/netcore/routing"

// TakeWrites hands take each query that enters this node with parameters that
// satisfy is. Such a query stands for a put or delete, so the filters for queries
// and replies do not apply to it, and take must ask its Origin (MayPut,
// MayDelete). A node has one such function.
func (n *Node) TakeWrites(is func(parameters string) bool, take func(*Query)) {
	space := newNamespace(n.cfg.Namespace)
	n.router.TakeWrites(is, func(routed *routing.Query) {
		if q := borrowQuery(routed, space, n.cfg.ID); q != nil {
			take(q)
			q.giveBack()
		}
	})
}

// FullKey returns key with the session's namespace before it, which is the form
// that filters, and so an Origin's methods, judge.
func (s *Session) FullKey(key string) string { return s.namespace.wrap(key) }

// OwnKey is the reverse of FullKey, for a valid expression. It reports false for
// one outside the namespace.
func (s *Session) OwnKey(full string) (key string, inside bool) { return s.namespace.unwrap(full) }
