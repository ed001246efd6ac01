package ordered

import (
	"fmt"

	"github.com/varve-io/varve/backends"
)

const (
	// MaxKeySize is the longest key in bytes. It leaves room for the layout's
	// own bytes within bbolt's 32,768, so that all volumes take the same keys.
	MaxKeySize = 32_000
	// MaxEventSize is the most bytes of one event. With history it is written
	// twice, which must fit a Pebble batch.
	MaxEventSize = 1 << 29
)

// CheckSize refuses an event beyond the layout's limits.
func CheckSize(e *backends.Event) error {
	switch {
	case len(e.Key) > MaxKeySize:
		return fmt.Errorf("%w: a key of %d bytes exceeds the limit of %d", backends.ErrTooLarge, len(e.Key), MaxKeySize)
	case e.Size() > MaxEventSize:
		return fmt.Errorf("%w: a sample of %d bytes exceeds the limit of %d", backends.ErrTooLarge, e.Size(), MaxEventSize)
	}
	return nil
}
