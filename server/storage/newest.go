package storage

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// Newest returns the timestamp that a write to a concrete key must be later than
// to take effect, or zero. It opens no snapshot and waits for no commit.
func (s *Storage) Newest(key string) (hlc.Timestamp, error) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if s.closing.Err() != nil {
		return hlc.Timestamp{}, errClosing
	}
	r := repliers.Get().(*replier)
	newest := s.ledger.NewestWildcard(key)
	record, err := s.ledger.Get(key, backends.Heads, &r.scratch)
	if record != nil && newest.Before(record.Timestamp) {
		newest = record.Timestamp
	}
	if cap(r.scratch.Bytes) <= maxIdleScratch {
		repliers.Put(r)
	}
	return newest, s.wrap(err)
}
