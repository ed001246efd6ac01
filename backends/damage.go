package backends

import "context"

// Scrubber is a Store that keeps something on a local disk, and can tell where
// that is damaged.
type Scrubber interface {
	// Damaged ends, with an ErrCorrupt as its cause, once any read or the
	// volume's own upkeep has met damage there.
	Damaged() context.Context
	// Scrub reads all of it, and returns an ErrCorrupt for each damaged part.
	Scrub(ctx context.Context) (damage []error, err error)
}
