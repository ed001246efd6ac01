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
	// From easyMemTables on, each commit waits for a flush. Pebble stops at
	// maxMemTables, and the room between takes a slow disk's commits meanwhile.
	easyMemTables = 3
	maxMemTables  = 6
	flushPoll     = 5 * time.Millisecond
	// maxDelay is the longest that a commit is held back for each of the two.
	maxDelay = 500 * time.Millisecond
	// paceBytes is how much is written between two looks at the tree.
	paceBytes = 4 << 20
)

// pacer slows writes to the rate that flushes and compactions sustain. Pebble
// by itself runs at full speed and then stops dead for as long as one takes,
// which is longer than a storage waits before it drops, and than a stock
// publisher waits before it closes its link.
type pacer struct {
	unchecked int
	excess    int  // files in level 0
	backlog   bool // of memtables
	checked   time.Time
}

// wait is called by the one writer, before each commit.
func (p *pacer) wait(db *pebble.DB, bytes int) {
	if p.unchecked += bytes; p.unchecked >= paceBytes || p.backlog || p.excess > 0 && time.Since(p.checked) > time.Second {
		p.look(db)
	}
	// A small commit, such as one acknowledged write, is not made to wait long.
	patience := min(time.Duration(bytes)*maxDelay/(paceBytes/4), maxDelay)
	for ; p.backlog && patience >= flushPoll; patience -= flushPoll {
		time.Sleep(flushPoll)
		p.look(db)
	}
	time.Sleep(min(time.Duration(p.excess)*time.Duration(bytes)*delayPerByte, maxDelay))
}

func (p *pacer) look(db *pebble.DB) {
	metrics := db.Metrics()
	*p = pacer{
		excess:  max(0, int(metrics.Levels[0].Sublevels)-easyDepth),
		backlog: metrics.MemTable.Size >= easyMemTables*memTableBytes,
		checked: time.Now(),
	}
}
