package ledger

import (
	"math"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// Ceiling returns a time that no record's timestamp is later than. A writer
// whose clock is past it need not read what it overwrites.
func (l *Ledger) Ceiling() hlc.Time { return hlc.Time(l.ceiling.Load()) }

func (l *Ledger) raiseCeiling(t hlc.Time) {
	if t > l.Ceiling() {
		l.ceiling.Store(uint64(t))
	}
}

// loadCeiling descends the tallies to the end of the last second that has one.
func (l *Ledger) loadCeiling(r backends.Reader) error {
	var last cell
	for _, level := range [...]Level{Days, Minutes, Seconds} {
		if err := eachTally(r, level, last.place<<fanoutBits, math.MaxUint64, func(c cell, _ *tally) bool {
			last = c
			return true
		}); err != nil {
			return err
		}
	}
	l.raiseCeiling(last.start() | (1<<Seconds.shift() - 1))
	return nil
}
