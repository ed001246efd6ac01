package quorum

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// maxHere is how many writes writeHere has under way. Beyond it a lane is
// cheaper, as its writes share one read of the store and one write to the link.
const maxHere = 128

// writeHere runs the commonest write without rounds, on the asker's goroutine:
// one put or delete of one key that waits only for this node's storages. It
// reports false, having done nothing, for any other.
func (c *Coordinator) writeHere(w *write, lane uint64) bool {
	e := &w.events[0]
	if len(w.events) > 1 || e.IsWildcard() || e.Kind == backends.Purge || c.here.Load() >= maxHere {
		return false
	}
	v, hosts := c.view.Load(), make([]*Host, 0, 4)
	for _, s := range w.shares {
		before := len(hosts)
		for _, m := range v.membersOf(s.group) {
			if m.meets(s.demands | local) {
				hosts = append(hosts, m.host)
			}
		}
		if s.demands&local == 0 || len(hosts)-before < s.need {
			return false
		}
	}
	// It must not overtake a write that is waiting for its timestamp.
	if len(hosts) == 0 || c.writes.busy(lane) || !c.workers.hold(len(hosts)) {
		return false
	}

	var newest hlc.Timestamp
	var err error
	for i := 0; i < len(hosts) && err == nil && e.Timestamp.IsZero(); i++ {
		var t hlc.Timestamp
		t, err = hosts[i].storage.Newest(e.Key)
		newest = later(newest, t)
	}
	if err == nil {
		err = c.publish(v, w, func(string) hlc.Timestamp { return newest })
	}
	w.expect(len(hosts) - 1)
	c.here.Add(int32(len(hosts)))
	finish := func(err error) {
		c.here.Add(-1)
		go func() { // a reply may block, and a storage's callback must not
			defer c.workers.Done()
			w.finish(err)
		}()
	}
	for _, h := range hosts {
		if err == nil {
			h.storage.Adopt(w.events, finish)
		} else {
			finish(err)
		}
	}
	return true
}
