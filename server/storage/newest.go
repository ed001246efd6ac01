package storage

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Newest returns a timestamp, perhaps zero, after which a write to a concrete key
// takes effect. It opens no snapshot and waits for no commit, and reads the key
// only while some record is ahead of the clock.
func (s *Storage) Newest(key string) (hlc.Timestamp, error) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if s.closing.Err() != nil {
		return hlc.Timestamp{}, errClosing
	}
	newest := s.ledger.NewestWildcard(key)
	if ceiling := s.ledger.Ceiling(); ceiling < s.clock.Physical() && !s.ledger.Refuses() {
		return hlc.Timestamp{Time: max(ceiling, newest.Time), ID: newest.ID}, nil
	}
	r := repliers.Get().(*replier)
	record, err := s.ledger.Get(key, backends.Heads, &r.scratch)
	if record != nil && newest.Before(record.Timestamp) {
		newest = record.Timestamp
	}
	if err == nil && s.ledger.Refuses() {
		err = s.ledger.Read(func(data *ledger.Snapshot) error {
			refused, err := data.NewestRefusal(key)
			if newest.Before(refused) {
				newest = refused
			}
			return err
		})
	}
	if cap(r.scratch.Bytes) <= maxIdleScratch {
		repliers.Put(r)
	}
	return newest, s.wrap(err)
}
