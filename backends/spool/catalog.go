package spool

import (
	"context"
	"strings"

	"github.com/tidwall/btree"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Catalog is a sorted map in which a Remote notes what it has put where. It is
// kept in the local store, and its changes are committed only if the call that
// was given it succeeds. It is for one goroutine. A failed read looks like
// absence until Err reports it, so check that before acting on what was read.
type Catalog struct {
	store   *Store
	local   backends.View
	changes btree.Map[string, []byte] // an empty value is a deletion
	key     []byte
	err     error
}

// withCatalog runs use, and commits what it changed.
func (s *Store) withCatalog(use func(*Catalog) error) error {
	local, err := s.local.View()
	if err != nil {
		return err
	}
	c := &Catalog{store: s, local: local}
	err = use(c)
	c.note(c.local.Close())
	switch {
	case c.err != nil:
		return c.err
	case err != nil || c.changes.Len() == 0:
		return err
	}
	if err := s.write(c.commit); err != nil {
		return err
	}
	return s.local.Sync()
}

func (c *Catalog) commit(tx backends.Tx) {
	for key, value := range c.Changes {
		tx.SetIndex(c.name(key), value)
	}
	c.changes.Clear()
}

func (c *Catalog) name(key string) []byte {
	c.key = append(append(c.key[:0], catalogSpace), key...)
	return c.key
}

func (c *Catalog) note(err error) {
	if c.err == nil {
		c.err = err
	}
}

// Owned fails if another store may have taken the place during a long call. It
// does no I/O while the lease is fresh, and any goroutine may call it.
func (c *Catalog) Owned(ctx context.Context) error { return c.store.lease.confirm(ctx, c.store) }

// Fail makes Err report an entry that does not decode.
func (c *Catalog) Fail() { c.note(corrupt("an entry of the catalog")) }

// Err returns the first error of any read.
func (c *Catalog) Err() error { return c.err }

// Get returns the value, which the caller may keep, or nothing.
func (c *Catalog) Get(key string) []byte {
	if value, changed := c.changes.Get(key); changed {
		return value
	}
	value, err := c.local.Lookup(nil, c.name(key))
	c.note(err)
	return value
}

// Set keeps the value; an empty one deletes the key.
func (c *Catalog) Set(key string, value []byte) { c.changes.Set(key, value) }

// Changes yields what was Set, in key order.
func (c *Catalog) Changes(yield func(key string, value []byte) bool) { c.changes.Scan(yield) }

// Scan yields the entries whose keys start with prefix, from prefix+from on,
// without the prefix. Values are borrowed. The loop must not call Set.
func (c *Catalog) Scan(prefix, from string) func(yield func(rest string, value []byte) bool) {
	return func(yield func(string, []byte) bool) {
		changed := c.changes.Iter()
		pending := changed.Seek(prefix + from)
		// changedUpTo yields the changes up to a stored key, or all that are left.
		changedUpTo := func(key string, all bool) (replaced, more bool) {
			for ; pending && strings.HasPrefix(changed.Key(), prefix) && (all || changed.Key() <= key); pending = changed.Next() {
				if replaced = changed.Key() == key; len(changed.Value()) > 0 && !yield(changed.Key()[len(prefix):], changed.Value()) {
					return replaced, false
				}
			}
			return replaced, true
		}
		for entry, err := range spaceEntries(c.local, catalogSpace, []byte(prefix+from), prefixEnd(prefix)) {
			if c.note(err); err != nil {
				return
			}
			key := string(entry.Key)
			if replaced, more := changedUpTo(key, false); !more || !replaced && !yield(key[len(prefix):], entry.Value) {
				return
			}
		}
		changedUpTo("", true)
	}
}

// prefixEnd returns the least key above all that start with prefix, or nil.
func prefixEnd(prefix string) []byte {
	for end := []byte(prefix); len(end) > 0; end = end[:len(end)-1] {
		if end[len(end)-1]++; end[len(end)-1] != 0 {
			return end
		}
	}
	return nil
}

// Has reports whether any key starts with prefix.
func (c *Catalog) Has(prefix string) bool {
	for range c.Scan(prefix, "") {
		return true
	}
	return false
}

// Unopposed returns the first time, from t on, at which the store has neither a
// wildcard event that overrules a put on key nor a horizon that refuses it.
func (c *Catalog) Unopposed(key string, t hlc.Time) hlc.Time {
	horizons, err := c.local.Horizons()
	c.note(err)
	t = max(t, horizons.Tombstones)
	for e, err := range c.local.Wildcards(backends.Span{From: t, To: hlc.MaxTime - 1}, backends.Heads) {
		if c.note(err); err != nil {
			break
		}
		if keyexpr.Intersects(e.Key, key) {
			t = e.Timestamp.Time + 1
		}
	}
	return t
}
