package pebble

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// Writes are slowed once level 0 is easyDepth files deep, by delayPerByte
	// for each file beyond: to 60 MB/s at 8 more, and 15 MB/s at 32 more.
	easyDepth    = 8
	delayPerByte = 2 * time.Nanosecond
	maxDelay     = 500 * time.Millisecond
	// paceBytes is how much is written between two looks at the depth.
	paceBytes = 4 << 20
)

// pacer slows writes to the rate that compactions sustain. Pebble by itself
// runs at full speed and then stops dead for as long as a compaction takes,
// which is longer than a storage waits before it drops, and than a stock
// publisher waits before it closes its link.
type pacer struct {
	unchecked int
	excess    int
	checked   time.Time
}

// wait is called by the one writer, before each commit.
func (p *pacer) wait(db *pebble.DB, bytes int) {
	if p.unchecked += bytes; p.unchecked >= paceBytes || p.excess > 0 && time.Since(p.checked) > time.Second {
		p.unchecked, p.checked = 0, time.Now()
		p.excess = max(0, int(db.Metrics().Levels[0].Sublevels)-easyDepth)
	}
	time.Sleep(min(time.Duration(p.excess)*time.Duration(bytes)*delayPerByte, maxDelay))
}
