package routing

import (
	"fmt"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// Watch asks, on behalf of a local session, which entities exist. Its
// functions run under the tables' lock: they must not block or call the Router.
type Watch struct {
	Kind Kind
	Key  string
	// Current asks for those that exist now, Future for later changes.
	Current, Future bool
	// Aggregate reports Key itself as alive while any subscriber or queryable
	// matches it, and as complete while a complete one includes it.
	Aggregate bool
	// Locality says whose entities count.
	Locality Locality

	Changed func(key string, alive, complete bool)
	// Finished follows the entities that exist now. It may be nil. If a gateway
	// could not be asked or did not answer, partial is set.
	Finished func(partial bool)
}

// Watch starts w and returns the function that ends it.
func (l *Local) Watch(w Watch) (stop func(), err error) {
	r := l.face.router
	if err := keyexpr.Validate(w.Key); err != nil {
		return nil, err
	}
	f := r.newLocalFace()
	f.audience, f.locality = (*watchAudience)(&w), w.Locality
	i := &interest{face: f, key: w.Key, options: w.Kind.option(), current: w.Current, future: w.Future}
	if f.origin.rights = l.face.origin.rights; !i.mayCross(filter.Ingress, f) {
		return nil, fmt.Errorf("%w: %s", filter.ErrDenied, w.Key)
	}
	if w.Aggregate {
		i.options |= wire.Aggregate
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.addInterest(i); err != nil {
		return nil, err
	}
	return func() { r.closeFace(f, nil) }, nil
}

type watchAudience Watch

func (a *watchAudience) declare(_ Kind, key string, e export, _ *interest) {
	a.Changed(key, true, e.complete)
}

func (a *watchAudience) undeclare(_ Kind, key string, _ export) { a.Changed(key, false, false) }

func (a *watchAudience) finish(cause *interest) {
	if a.Finished != nil {
		a.Finished(cause.partial)
	}
}
