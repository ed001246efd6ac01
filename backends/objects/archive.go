package objects

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/backends/spool"
)

// Names of varve's own.
const (
	// OwnFolder holds all that is not a current value under its key's name.
	OwnFolder = ".varve/"
	// LeaseName is the object that marks a place as a varve storage.
	LeaseName     = OwnFolder + "lease.json"
	valuesFolder  = OwnFolder + "values/"
	historyFolder = OwnFolder + "history/"
	journalFolder = OwnFolder + "journal/"
)

// MaxSize is the most bytes that Get reads. A segment with the largest event fits.
const MaxSize = ordered.MaxEventSize + 64<<20

// The first byte of a key in the catalog says what the entry is.
const (
	horizonsKey   = "h" // → the horizons
	nameSpace     = "n" // folded name, NUL, name → key
	positionKey   = "p" // → the last position uploaded
	recordSpace   = "r" // key → entry
	segmentSpace  = "s" // last position → segment
	wildcardSpace = "w" // spool.WildcardName → event
	scrubKey      = "x" // → present while the journal holds a value that was purged
)

// parallelRequests is how many objects are moved at once.
const parallelRequests = 16

// Archive is a spool.Remote and a spool.Watcher.
type Archive struct {
	bucket  Bucket
	traits  spool.Traits
	storage spool.Storage
	// rootName is the object of the key that equals the prefix.
	rootName     string
	cache, ahead *cache
	// salt keeps the names of new segments from those of any other run: of its
	// orphans, and of a request that is still on its way.
	salt uint64

	// The rest belongs to the one goroutine at a time that writes or watches.
	journal journal
	watch   watch
	// held has, by key, objects that hold an event which the catalog does not
	// know yet: of an upload that failed, or written by another program.
	held map[string]entry
	// obsolete segments wait for Tidy. Until swept, there may be others too.
	obsolete []Object
	swept    bool
}

// New returns the archive in bucket.
func New(bucket Bucket, traits spool.Traits, storage spool.Storage, rootName string) *Archive {
	return &Archive{
		bucket: bucket, traits: traits, storage: storage, rootName: rootName,
		cache: newCache(cacheBytes), ahead: newCache(aheadBytes), salt: rand.Uint64(), held: map[string]entry{},
	}
}

// Traits implements spool.Remote.
func (a *Archive) Traits() spool.Traits { return a.traits }

// Prepare implements spool.Remote.
func (a *Archive) Prepare(ctx context.Context, create bool) error {
	return a.bucket.Prepare(ctx, create)
}

// Admit implements spool.Remote: whatever fits the spool fits an object.
func (a *Archive) Admit(*backends.Event) error { return nil }

// ReadLease implements spool.Remote.
func (a *Archive) ReadLease(ctx context.Context) ([]byte, string, error) {
	o, text, err := a.bucket.Get(ctx, LeaseName, 0, 0)
	if errors.Is(err, ErrNotFound) {
		return nil, "", nil
	}
	return text, o.Version, err
}

// WriteLease implements spool.Remote.
func (a *Archive) WriteLease(ctx context.Context, lease []byte, version string) error {
	_, err := a.bucket.Put(ctx, Object{Name: LeaseName, Version: version}, lease)
	if errors.Is(err, ErrChanged) {
		// A request that was sent again, for want of an answer, meets its own effect.
		var now []byte
		if now, _, err = a.ReadLease(ctx); err == nil && !bytes.Equal(now, lease) {
			err = spool.ErrLeaseChanged
		}
	}
	if err != nil {
		return err
	}
	return a.bucket.Sync()
}

// Destroy implements spool.Remote.
func (a *Archive) Destroy(ctx context.Context) error { return a.bucket.Destroy(ctx) }

// Close implements spool.Remote.
func (a *Archive) Close() { a.bucket.Close() }

// Upload implements spool.Remote. A read-only archive only notes the changes.
func (a *Archive) Upload(ctx context.Context, c *spool.Catalog, b *spool.Batch) error {
	obsolete, err := a.uploadHistory(ctx, c, b)
	if err != nil {
		return err
	}
	if err := a.uploadValues(ctx, c, b); err != nil {
		return err
	}
	for _, e := range b.DroppedWildcards {
		c.Set(wildcardSpace+spool.WildcardName(e), nil)
	}
	for _, e := range b.Wildcards {
		c.Set(wildcardSpace+spool.WildcardName(e), spool.AppendEvent(nil, e))
	}
	if b.Horizons != nil {
		c.Set(horizonsKey, spool.AppendHorizons(nil, *b.Horizons))
	}
	c.Set(positionKey, []byte(positionText(b.Last)))
	if err := a.record(ctx, c); err != nil {
		return err
	}
	for _, change := range b.Keys {
		if change.Record != nil || change.Dropped {
			delete(a.held, change.Key)
		}
	}
	a.obsolete = append(a.obsolete, obsolete...)
	return nil
}

// Tidy implements spool.Remote.
func (a *Archive) Tidy(ctx context.Context, c *spool.Catalog, hurry bool) error {
	if !a.swept {
		if err := a.findOrphans(ctx, c); err != nil {
			return err
		}
		a.swept = true
	}
	if err := a.remove(ctx, c, a.obsolete); err != nil {
		return err
	}
	a.obsolete = nil
	if err := a.compactJournal(ctx, c, hurry); err != nil {
		return err
	}
	return a.bucket.Sync()
}

// each calls do for every item, several at a time.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	if len(items) == 1 {
		return do(ctx, items[0])
	}
	// Each goroutine takes many items, since a request grows its stack far.
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(parallelRequests, len(items)) {
		group.Go(func() (err error) {
			for i := taken.Add(1) - 1; i < int64(len(items)) && err == nil; i = taken.Add(1) - 1 {
				if err = ctx.Err(); err == nil {
					err = do(ctx, items[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

// positionText sorts as the number does.
func positionText(n uint64) string { return fmt.Sprintf("%016x", n) }

func corrupt(name string) error {
	return fmt.Errorf("%w: the object %s does not decode", backends.ErrCorrupt, name)
}

// Frames carry a checksum. The options are valid, so neither call fails.
var (
	packer, _   = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxSize))
)

func unpack(name string, frame []byte) ([]byte, error) {
	plain, err := unpacker.DecodeAll(frame, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", corrupt(name), err)
	}
	return plain, nil
}
