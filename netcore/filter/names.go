package filter

import (
	"strings"

	"github.com/varve-io/varve/netcore/keyexpr"
)

// No wildcard covers a chunk that starts with "@", so a rule on data does not
// reach the keys that merely name that data. They are judged by it here.

// mayBeTold reports whether a message may go to the identity, as far as the
// data key that is spelt out inside its own key is concerned.
func (r *Rights) mayBeTold(kind Message, key string) bool {
	if strings.IndexByte(key, '@') < 0 {
		return true
	}
	if table, declared, ok := cutDeclaration(key); ok {
		data, _, _ := strings.Cut(declared, "/@adv/")
		return kind != Reply || !r.hides(data) && (table != "token" || !r.hidesToken(declared) && !r.hidesToken(data))
	}
	data, _, ok := strings.Cut(key, "/@adv/")
	switch {
	case !ok:
		return true
	case kind == LivelinessToken && r.hidesToken(data):
		return false
	case keyexpr.IsWild(data):
		return !r.hides(data) || r.receives(data)
	case kind&(Query|DeclareSubscriber) != 0 && r.Permits(Ingress, Put, data):
		return true // a publisher is asked for its cache and its heartbeats
	}
	return r.receives(data)
}

// receives reports whether samples on keyExpr reach the identity by some road.
func (r *Rights) receives(keyExpr string) bool {
	return r.Permits(Egress, Put, keyExpr) || r.Permits(Egress, Reply, keyExpr)
}

// hides reports whether a deny rule closes some road to the samples of keyExpr.
func (r *Rights) hides(keyExpr string) bool {
	return r.Forbids(Ingress, Query, keyExpr) || r.Forbids(Egress, Reply, keyExpr) ||
		r.Forbids(Ingress, DeclareSubscriber, keyExpr) || r.Forbids(Egress, Put, keyExpr)
}

func (r *Rights) hidesToken(key string) bool {
	return r.Forbids(Egress, LivelinessToken, key) || r.Forbids(Ingress, LivelinessQuery, key) || r.Forbids(Ingress, LivelinessSubscriber, key)
}

// cutDeclaration splits @/<id>/<mode>/<table>/<key>, by which any node's admin
// space lists a declaration.
func cutDeclaration(key string) (table, declared string, ok bool) {
	if !strings.HasPrefix(key, "@/") {
		return "", "", false
	}
	if chunks := strings.SplitN(key, "/", 5); len(chunks) == 5 {
		switch chunks[3] {
		case "subscriber", "publisher", "queryable", "querier", "token":
			return chunks[3], chunks[4], true
		}
	}
	return "", "", false
}
