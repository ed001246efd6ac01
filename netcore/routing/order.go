package routing

import (
	"iter"
	"strings"
)

// DirectoryPrefix starts the tokens with which servers describe their queryables.
// A namespace may precede it.
const DirectoryPrefix = "@varve/directory/"

// stage is a step in announcing many declarations at once.
type stage struct {
	kind Kind
	// describes marks the tokens that say what a queryable is.
	describes bool
}

// announceOrder lets nobody see a queryable without its description, nor any
// other token without the entities that it may stand for: whoever sees a token
// is likely to ask its owner at once. Withdrawals take the reverse order.
var announceOrder = []stage{{Token, true}, {Subscriber, false}, {Queryable, false}, {Token, false}}

func stageOf(kind Kind, key string) stage {
	return stage{kind, kind == Token && (strings.Contains(key, DirectoryPrefix) || parseClaim(key) != nil)}
}

// matchingAt is matching for the resources of one stage.
func (r *Router) matchingAt(s stage, key string) iter.Seq[*resource] {
	return func(yield func(*resource) bool) {
		for res := range r.matching(s.kind, key) {
			if res.stage == s && !yield(res) {
				return
			}
		}
	}
}
