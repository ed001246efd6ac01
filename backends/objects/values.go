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
	// size and hash are the object's. The hash is zero if it was never read.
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

// lags reports whether the object is yet to get the payload; see valueUpload.skip.
func (n *entry) lags() bool {
	return n.whole && n.Kind == backends.Put && (n.name == "" || n.hash != xxh3.Hash(n.Payload))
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

// maxSkippedBytes is the largest value that goes into the journal to save a request.
const maxSkippedBytes = 16 << 10

// skip leaves the object as it is if a later batch will replace it anyway, and
// keeps the value in the journal until then. A store that has fallen behind so
// writes each key once, and not once per batch, and can catch up.
func (u *valueUpload) skip(later backends.Cursor, old *entry) {
	if u.stored || u.name != old.name || len(u.payload) > maxSkippedBytes {
		return
	}
	if now := later.Find(u.Key); now != nil && now.Timestamp != u.Timestamp {
		u.Payload, u.whole, u.stored = u.payload, true, true
		u.size, u.hash = old.size, old.hash
	}
}

// uploadValues first removes objects, so that their names are free again.
func (a *Archive) uploadValues(ctx context.Context, c *spool.Catalog, b *spool.Batch) error {
	var uploads []*valueUpload
	var removals []Object
	var later backends.Cursor
	if b.Behind && !a.storage.ReadOnly {
		var err error
		if later, err = b.Local.Records(backends.Heads); err != nil {
			return err
		}
		defer later.Close() // after a failed read nothing is skipped
	}
	for _, change := range b.Keys {
		if change.Record == nil && !change.Dropped {
			continue
		}
		old, held := entryOf(c, change.Key), a.held[change.Key]
		u := planValue(change, &old, &held)
		if later != nil && change.Record != nil && change.Erasure == nil && held.name == "" {
			u.skip(later, &old)
		}
		for _, was := range []*entry{&old, &held} {
			if was.name != "" && was.name != u.name {
				removals = append(removals, Object{Name: was.name, Version: was.version})
				claimName(c, was.name, "")
			}
		}
		// The journal has attachments, and values that were once small, too.
		if change.Erasure != nil || old.Key != "" && old.Kind == backends.Put && (change.Dropped || u.Kind != backends.Put) {
			c.Set(scrubKey, []byte{1})
		}
		if claimName(c, u.name, change.Key); change.Dropped {
			c.Set(recordSpace+change.Key, nil)
		} else {
			uploads = append(uploads, u)
		}
	}
	for _, u := range uploads {
		if u.name == "" && !u.stored {
			u.name = a.chooseName(c, u.Key)
			claimName(c, u.name, u.Key)
		}
	}
	err := c.Err()
	if err == nil && !a.storage.ReadOnly {
		err = a.moveValues(ctx, c, removals, uploads)
	}
	for _, u := range uploads {
		if c.Set(recordSpace+u.Key, u.encode()); err != nil && u.stored && u.name != "" && !u.lags() {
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
		u.name, u.version = old.name, old.version
	}
	return u
}

func (a *Archive) moveValues(ctx context.Context, c *spool.Catalog, removals []Object, uploads []*valueUpload) error {
	if err := a.remove(ctx, c, removals); err != nil {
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
		o := Object{Name: u.name, Version: u.version, Timestamp: u.Timestamp, Encoding: a.storage.FormatEncoding(u.Encoding)}
		if u.version, err = a.put(ctx, c, o, u.payload); errors.Is(err, ErrBadName) {
			u.name = hashedName(u.Key)
			o.Name, o.Version = u.name, ""
			u.version, err = a.put(ctx, c, o, u.payload)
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

// FetchRecords implements spool.Remote.
func (a *Archive) FetchRecords(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	entries := make(map[*spool.Head]*entry, len(heads))
	for _, h := range heads {
		if entries[h] = new(entryOf(c, h.Key)); entries[h].Timestamp != h.Timestamp {
			return fmt.Errorf("%q: %w", h.Key, spool.ErrMoved)
		}
	}
	return each(ctx, heads, func(ctx context.Context, h *spool.Head) error { return a.fetchRecord(ctx, entries[h], h) })
}

func (a *Archive) fetchRecord(ctx context.Context, n *entry, h *spool.Head) error {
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
