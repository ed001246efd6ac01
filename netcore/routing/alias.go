package routing

import (
	"errors"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// maxGivenAliases bounds the aliases that we declare to one neighbour. They are
// never withdrawn, since an undeclaration could overtake data that uses them.
const maxGivenAliases = 4096

var errUnknownAlias = errors.New("the key uses an alias that was never declared")

const aliasPage = 256

// aliasTable maps 16-bit scopes to text. The data path reads it without a
// lock; writers hold Router.mu.
type aliasTable struct {
	pages atomic.Pointer[[aliasPage]atomic.Pointer[[aliasPage]atomic.Pointer[alias]]]
}

type alias struct {
	text string
	// withdrawn frees the scope for reuse. Until then the text still serves the
	// data that the undeclaration overtook.
	withdrawn bool
}

func (t *aliasTable) get(scope uint16) *alias {
	if pages := t.pages.Load(); pages != nil {
		if page := pages[scope/aliasPage].Load(); page != nil {
			return page[scope%aliasPage].Load()
		}
	}
	return nil
}

func (t *aliasTable) set(scope uint16, text string) {
	ensure(&ensure(&t.pages)[scope/aliasPage])[scope%aliasPage].Store(&alias{text: text})
}

func ensure[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.Store(new(T))
	}
	return p.Load()
}

// resolve returns the whole text of k, which may alias k or buffer.
func (f *face) resolve(k wire.Key, buffer *[]byte) (string, error) {
	if k.Scope == 0 {
		return k.Suffix, nil
	}
	table := &f.given
	if k.SenderScope {
		table = &f.aliases
	}
	a := table.get(k.Scope)
	switch {
	case a == nil:
		return "", errUnknownAlias
	case k.Suffix == "":
		return a.text, nil
	}
	*buffer = append(append((*buffer)[:0], a.text...), k.Suffix...)
	return borrow(*buffer), nil
}

// ownKey returns k as a valid expression that may be kept. If it is none, the
// message is counted as refused.
func (f *face) ownKey(k wire.Key) (key string, ok bool) {
	key, err := f.resolve(k, new([]byte))
	if err == nil {
		err = keyexpr.Validate(key)
	}
	if err != nil {
		f.router.refuse(f, err)
	}
	return strings.Clone(key), err == nil
}

// bindAlias takes note of a neighbour's alias. Its text need not be a whole key.
func (r *Router) bindAlias(f *face, scope uint16, k wire.Key) error {
	old := f.aliases.get(scope)
	if scope == 0 || old != nil && !old.withdrawn {
		return nil
	}
	text, err := f.resolve(k, new([]byte))
	if err != nil || len(text) > keyexpr.MaxLen {
		r.refuse(f, errors.Join(keyexpr.ErrInvalid, err))
		return nil
	}
	if old != nil {
		f.budget -= cost(old.text)
	}
	if err := r.charge(&f.budget, f.origin.ID, text); err != nil {
		return err
	}
	f.aliases.set(scope, strings.Clone(text))
	return nil
}

// giveAlias declares a scope for key, if f has none for it and there is room.
func (f *face) giveAlias(key string) {
	if _, known := f.scopes[key]; known || len(f.scopes) == maxGivenAliases {
		return
	}
	scope := uint16(len(f.scopes) + 1)
	f.scopes[key] = scope
	f.given.set(scope, key)
	f.control(&wire.Declare{QoS: wire.ControlQoS, Kind: wire.DeclareKeyExpr, ID: uint32(scope), Key: wire.Key{Suffix: key}})
}

// wireKey returns key as it travels, given our scope for it or zero.
func wireKey(key string, scope uint16) wire.Key {
	if scope != 0 {
		return wire.Key{Scope: scope, SenderScope: true}
	}
	return wire.Key{Suffix: key}
}

// borrow returns b as a string that is valid until b changes.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
