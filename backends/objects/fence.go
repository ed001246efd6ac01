package objects

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/backends/spool"
)

// A request may be held up for any time, and so land after another node has
// taken the place. Each change is therefore made on condition that the object is
// still at a version which was seen before a look at the lease.

// maxAttempts bounds the chase of an object that another program keeps changing.
const maxAttempts = 4

// fenced calls change with the version that o has, starting with the expected one.
func (a *Archive) fenced(ctx context.Context, c *spool.Catalog, o Object, change func(Object) error) error {
	for range maxAttempts {
		err := c.Owned(ctx)
		if err == nil {
			err = change(o)
		}
		if !errors.Is(err, ErrChanged) {
			return err
		}
		now, err := a.bucket.Stat(ctx, o.Name)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		o.Version = now.Version
	}
	if o.Version == "" {
		return fmt.Errorf("%s: %w", o.Name, ErrBadName) // taken by something that is no object
	}
	return fmt.Errorf("%s: %w", o.Name, ErrChanged)
}

// put writes o, which is expected to have o.Version or with none to be new.
func (a *Archive) put(ctx context.Context, c *spool.Catalog, o Object, body []byte) (version string, err error) {
	err = a.fenced(ctx, c, o, func(o Object) (err error) {
		version, err = a.bucket.Put(ctx, o, body)
		return err
	})
	return version, err
}

// remove deletes objects. Those whose names are never used again need no version.
func (a *Archive) remove(ctx context.Context, c *spool.Catalog, objects []Object) error {
	return each(ctx, objects, func(ctx context.Context, o Object) error {
		return a.fenced(ctx, c, o, func(o Object) error { return a.bucket.Delete(ctx, o) })
	})
}
