package storage

// Withhold makes every read fail with cause, because the storage holds only a
// part of its data. Writes go on. Nil ends that.
func (s *Storage) Withhold(cause error) { s.withheld.Store(&cause) }

// Withheld returns why reads fail, or nil.
func (s *Storage) Withheld() error {
	if cause := s.withheld.Load(); cause != nil {
		return *cause
	}
	return nil
}
