package spool

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
)

// damagedPrefix starts the name of a former index whose spool could not all be read.
const damagedPrefix = "damaged-"

// Damaged implements backends.Scrubber, for the index and the spool.
func (s *Store) Damaged() context.Context { return s.local.(backends.Scrubber).Damaged() }

// Scrub implements backends.Scrubber, for the index and the spool.
func (s *Store) Scrub(ctx context.Context) ([]error, error) {
	return s.local.(backends.Scrubber).Scrub(ctx)
}

// RetireIndex makes the next Open of the closed store in dir rebuild its index
// from the remote, and Follow merge what can be read of its spool.
func RetireIndex(dir string) error {
	if err := os.Rename(filepath.Join(dir, indexFolder), filepath.Join(dir, formerPrefix+rand.Text())); err != nil {
		return err
	}
	return folder.Sync(vfs.Default, dir)
}

// keepDamaged takes a former index out of use, since it cannot be read further.
func (s *Store) keepDamaged(former string, cause error) error {
	aside := s.path(damagedPrefix + rand.Text())
	s.log.Error("writes that were spooled and not uploaded are damaged; only a replica can restore them", "folder", aside, "error", cause)
	return errors.Join(os.Rename(former, aside), folder.Sync(vfs.Default, s.options.Dir))
}

// Unreachable reports whether the latest attempt to reach the remote met an outage.
func (s *Store) Unreachable() bool { return Unreachable(s.progress().failure) }
