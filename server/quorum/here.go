package quorum

import (
	"fmt"
	"sync"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// The commonest write is one put or delete of one key that waits only for this
// node's storages. It needs no rounds, and runs on the asker's goroutine.

// maxHere is how many writes writeHere has under way. Beyond it a lane is
// cheaper, as its writes share one write to the link.
const maxHere = 128

// appendHosts appends the storages that w waits for, or none if w needs rounds.
func (v *view) appendHosts(hosts []*Host, w *write) []*Host {
	if e := &w.events[0]; len(w.events) > 1 || e.IsWildcard() || e.Kind == backends.Purge {
		return nil
	}
	for _, s := range w.shares {
		before := len(hosts)
		for _, m := range v.membersOf(s.group) {
			if m.meets(s.demands | local) {
				hosts = append(hosts, m.host)
			}
		}
		if s.demands&local == 0 || len(hosts)-before < s.need {
			return nil
		}
	}
	return hosts
}

// runHere stamps, publishes and queues w, and calls done once for each host.
func (c *Coordinator) runHere(v *view, w *write, hosts []*Host, done func(error)) {
	var newest hlc.Timestamp
	var err error
	for i, e := 0, &w.events[0]; i < len(hosts) && err == nil && e.Timestamp.IsZero(); i++ {
		var t hlc.Timestamp
		t, err = hosts[i].storage.Newest(e.Key)
		newest = later(newest, t)
	}
	if err == nil {
		err = c.publish(v, w, func(string) hlc.Timestamp { return newest })
	}
	for _, h := range hosts {
		if err == nil {
			h.storage.Adopt(w.events, done)
		} else {
			done(err)
		}
	}
}

// writeHere runs a query's write, or reports false having done nothing.
func (c *Coordinator) writeHere(w *write, lane uint64) bool {
	v := c.view.Load()
	hosts := v.appendHosts(make([]*Host, 0, 4), w)
	// It must not overtake a write that is waiting for its timestamp.
	if len(hosts) == 0 || c.here.Load() >= maxHere || c.writes.busy(lane) || !c.workers.hold(len(hosts)) {
		return false
	}
	w.expect(len(hosts) - 1)
	c.here.Add(int32(len(hosts)))
	c.runHere(v, w, hosts, func(err error) {
		c.here.Add(-1)
		go func() { // a reply may block, and a storage's callback must not
			defer c.workers.Done()
			w.finish(err)
		}()
	})
	return true
}

// localWrite is the memory of one WriteLocal, which the next uses again.
type localWrite struct {
	write
	event   [1]backends.Event
	hosts   [4]*Host
	results chan error // with room for every host's, and the timer's
	done    func(error)
	timer   *time.Timer
}

var localWrites = sync.Pool{New: func() any {
	w := &localWrite{write: write{order: new(order)}}
	w.events, w.results = w.event[:], make(chan error, len(w.hosts)+1)
	w.done = func(err error) { w.results <- err }
	w.timer = time.AfterFunc(time.Hour, func() { w.done(netcore.ErrTimeout) })
	w.timer.Stop()
	return w
}}

// WriteLocal runs an unstamped write for a caller in this process, stamps e, and
// waits as a query with these acks would. For a write that needs rounds, or
// that would be refused, it reports false and does nothing: send that as a query.
// The memory of e's key and value must never change.
func (c *Coordinator) WriteLocal(from *netcore.Origin, e *backends.Event, acks int, timeout time.Duration) (ran bool, err error) {
	v, w := c.view.Load(), localWrites.Get().(*localWrite)
	w.event[0] = *e
	w.shares, err = v.sharesOfWrite(e.Key, acks)
	hosts := v.appendHosts(w.hosts[:0], &w.write)
	ran = err == nil && len(hosts) > 0 && len(hosts) <= len(w.hosts) && e.Timestamp.IsZero() &&
		c.checkWrites(from, w.events) == nil && c.workers.hold(1)
	if ran {
		defer c.workers.Done()
		w.timer.Reset(timeout)
		c.runHere(v, &w.write, hosts, w.done)
		e.Timestamp = w.event[0].Timestamp
		for i := 0; i < len(hosts) && err == nil; i++ {
			err = <-w.results
		}
		// After a failure or a timeout, more may come to w.results.
		if inTime := w.timer.Stop(); c.counters.writes.count(err) != nil {
			return true, fmt.Errorf("the write to %s was not acknowledged: %w", e.Key, err)
		} else if !inTime {
			return true, nil
		}
	}
	w.event[0], w.hosts = backends.Event{}, [len(w.hosts)]*Host{}
	localWrites.Put(w)
	return ran, err
}
