package objects

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

// entry is what the catalog knows of one record.
type entry struct {
	// Event lacks its payload unless whole is set.
	backends.Event
	whole bool
	// name is empty for a tombstone, which has no object.
	name, version string
	// size and hash are the payload's. The hash is zero if it was never read.
	size, hash uint64
}

// entryFor describes e. It keeps no large payload.
func entryFor(e *backends.Event) entry {
	n := entry{Event: *e, whole: spool.Inline(e), size: uint64(len(e.Payload)), hash: xxh3.Hash(e.Payload)}
	if !n.whole {
		n.Payload = nil
	}
	n.Event = n.Clone()
	return n
}

func (n *entry) encode() []byte {
	b := []byte{0}
	if n.whole {
		b[0] = 1
	}
	b = binenc.AppendBytes(binenc.AppendBytes(b, n.name), n.version)
	b = binary.BigEndian.AppendUint64(binary.AppendUvarint(b, n.size), n.hash)
	return spool.AppendEvent(b, &n.Event)
}

func decodeEntry(c *spool.Catalog, b []byte) (n entry) {
	in := binenc.Reader{Rest: b}
	n.whole, n.name, n.version, n.size, n.hash = in.Byte() != 0, string(in.Bytes()), string(in.Bytes()), in.Uvarint(), in.Uint64()
	var err error
	if n.Event, err = spool.DecodeEvent(in.Rest); err != nil {
		c.Fail()
	}
	return n
}

// entryOf returns the zero entry if key has no record.
func entryOf(c *spool.Catalog, key string) entry {
	if b := c.Get(recordSpace + key); len(b) > 0 {
		return decodeEntry(c, b)
	}
	return entry{}
}

func (n *entry) head() *spool.Head {
	h := &spool.Head{Event: n.Event, ValueSize: spool.ValueSize(&n.Event)}
	if !n.whole {
		h.ValueSize = max(h.ValueSize, 1) + int(n.size)
	}
	return h
}

func claimName(c interface{ Set(string, []byte) }, name, key string) {
	if name != "" {
		c.Set(namesLike(name)+name, []byte(key))
	}
}

// valueUpload brings one key's object up to date.
type valueUpload struct {
	entry
	payload []byte
	stored  bool
}

// uploadValues first removes objects, so that their names are free again.
func (a *Archive) uploadValues(ctx context.Context, c *spool.Catalog, b *spool.Batch) error {
	var uploads []*valueUpload
	var removals []string
	for _, change := range b.Keys {
		if change.Record == nil && !change.Dropped {
			continue
		}
		old, held := entryOf(c, change.Key), a.held[change.Key]
		u := planValue(change, &old, &held)
		for _, name := range []string{old.name, held.name} {
			if name != "" && name != u.name {
				removals = append(removals, name)
				claimName(c, name, "")
			}
		}
		if len(old.Payload) > 0 && (change.Dropped || change.Erasure != nil || u.Kind != backends.Put) {
			c.Set(scrubKey, []byte{1})
		}
		if claimName(c, u.name, change.Key); change.Dropped {
			c.Set(recordSpace+change.Key, nil)
		} else {
			uploads = append(uploads, u)
		}
	}
	for _, u := range uploads {
		if u.name == "" && u.Kind == backends.Put {
			u.name = a.chooseName(c, u.Key)
			claimName(c, u.name, u.Key)
		}
	}
	err := c.Err()
	if err == nil && !a.storage.ReadOnly {
		err = a.moveValues(ctx, c, removals, uploads)
	}
	for _, u := range uploads {
		if c.Set(recordSpace+u.Key, u.encode()); err != nil && u.stored && u.name != "" {
			a.held[u.Key] = u.entry
		}
	}
	return err
}

// planValue leaves the name empty if a new one is needed, or none.
func planValue(change *spool.Change, old, held *entry) *valueUpload {
	if change.Dropped {
		return new(valueUpload)
	}
	u := &valueUpload{entry: entryFor(change.Record), payload: change.Record.Payload}
	switch {
	case u.Kind != backends.Put:
		u.stored = true
	case held.Timestamp == u.Timestamp && held.hash == u.hash:
		u.name, u.version, u.stored = held.name, held.version, true
	case !strings.HasPrefix(old.name, "/"): // zenohd's leading slash is not kept
		u.name = old.name
	}
	return u
}

func (a *Archive) moveValues(ctx context.Context, c *spool.Catalog, removals []string, uploads []*valueUpload) error {
	if err := each(ctx, removals, func(ctx context.Context, name string) error {
		if err := c.Owned(ctx); err != nil {
			return err
		}
		return a.bucket.Delete(ctx, name)
	}); err != nil {
		return err
	}
	planned := make([]string, len(uploads))
	for i, u := range uploads {
		planned[i] = u.name
	}
	err := each(ctx, uploads, func(ctx context.Context, u *valueUpload) (err error) {
		if u.stored {
			return nil
		}
		if err := c.Owned(ctx); err != nil {
			return err
		}
		o := Object{Name: u.name, Timestamp: u.Timestamp, Encoding: a.storage.FormatEncoding(u.Encoding)}
		if u.version, err = a.bucket.Put(ctx, o, u.payload); errors.Is(err, ErrBadName) {
			u.name = hashedName(u.Key)
			o.Name = u.name
			u.version, err = a.bucket.Put(ctx, o, u.payload)
		}
		u.stored = err == nil
		return err
	})
	for i, u := range uploads {
		if u.name != planned[i] {
			claimName(c, planned[i], "")
			claimName(c, u.name, u.Key)
		}
	}
	return err
}

// FetchRecord implements spool.Remote.
func (a *Archive) FetchRecord(ctx context.Context, c *spool.Catalog, h *spool.Head) error {
	n := entryOf(c, h.Key)
	if n.Timestamp != h.Timestamp {
		return fmt.Errorf("%q: %w", h.Key, spool.ErrMoved)
	}
	if h.Value = n.Value; n.whole {
		return nil
	}
	o, payload, err := a.bucket.Get(ctx, n.name, 0, 0)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", n.name, err)
	case n.hash != 0 && n.hash == xxh3.Hash(payload), n.hash == 0 && o.Version == n.version:
		h.Payload = payload
		return nil
	case o.Version == n.version:
		return fmt.Errorf("%w: %s is not what was written", backends.ErrCorrupt, n.name)
	}
	return fmt.Errorf("another program has changed %s, and the storage has not taken that in yet", n.name)
}
