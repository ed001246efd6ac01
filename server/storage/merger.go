package storage

import (
	"cmp"
	"runtime"
	"time"

	"github.com/varve-io/varve/backends"
)

const (
	// linger is how long a stream of plain publications may gather into one
	// batch. A lone sample, and anything with a waiter, goes at once.
	linger = 4 * time.Millisecond
	// maintenancePeriod is how often retention is looked at. While it has work,
	// it takes turns with the batches.
	maintenancePeriod = 250 * time.Millisecond
	// Its turn is as long as the batch's was, up to maxTurn, so that it keeps up
	// with writes at full rate.
	maxTurn = 40 * time.Millisecond
	// maxSweeps is how many wildcards may wait for their sweep before senders
	// are made to wait too.
	maxSweeps = 1024
)

// merger is the state of the goroutine that writes to the ledger.
type merger struct {
	*Storage
	spare       *batch
	unswept     []merged // oldest first
	lastBatch   time.Time
	maintaining bool
}

// merged is a batch that is not wholly visible until some sweeps are done.
type merged struct {
	number, sweeps uint64
	waiters        []waiter
}

func (s *Storage) mergeLoop() {
	defer s.syncer.close()
	m := merger{Storage: s, spare: new(batch)}
	tick := time.NewTicker(maintenancePeriod)
	defer tick.Stop()
	for last := false; !last; {
		var took time.Duration
		queued, swept := s.ledger.Sweeps()
		if queued-swept < maxSweeps && m.awaitBatch(tick.C, queued > swept || m.maintaining) {
			last = m.mergeBatch()
			took = min(time.Since(m.lastBatch), maxTurn)
		}
		for start, more := time.Now(), queued > swept || m.maintaining; more; more = m.maintaining && time.Since(start) < took {
			m.maintain()
		}
		m.release()
	}
	// What was received is wholly applied before the store closes.
	for len(m.unswept) > 0 {
		m.maintain()
		m.release()
	}
}

// awaitBatch reports whether there is a batch to merge. It waits for one unless
// there is other work.
func (m *merger) awaitBatch(tick <-chan time.Time, busy bool) bool {
	if busy {
		select {
		case <-m.queue.arrived:
			return true
		default:
			return false
		}
	}
	select {
	case <-tick:
		m.maintaining = true
		return false
	case <-m.queue.arrived:
	}
	if left := linger - time.Since(m.lastBatch); left > 0 {
		select {
		case <-m.queue.urgent:
			runtime.Gosched() // writers that are ready to run join this batch
		case <-time.After(left):
		}
	}
	return true
}

func (m *merger) mergeBatch() (last bool) {
	b, last := m.queue.take(m.spare)
	m.lastBatch = time.Now()
	if len(b.events) > 0 {
		m.syncer.writing()
		if err := m.merge(b.events); err != nil {
			m.mergeSingly(b)
		}
		m.syncer.written()
	}
	for i := range b.waiters {
		if w := &b.waiters[i]; w.job != nil {
			m.syncer.writing()
			w.err = w.job(m.ledger)
			m.syncer.written()
		}
	}
	queued, _ := m.ledger.Sweeps()
	m.unswept = append(m.unswept, merged{b.number, queued, b.waiters})
	m.release()
	b.reset()
	m.spare = b
	return last
}

func (m *merger) merge(events []backends.Event) error {
	_, err := m.ledger.Merge(events)
	if err == nil {
		m.counters.merged.Add(uint64(len(events)))
	}
	return err
}

// mergeSingly goes through a batch that failed, so that one damaged record
// fails only the writes to it.
func (m *merger) mergeSingly(b *batch) {
	waiters := b.waiters
	for i := range b.events {
		for len(waiters) > 0 && waiters[0].end <= i {
			waiters = waiters[1:]
		}
		if err := m.merge(b.events[i : i+1]); err != nil {
			m.drop(1, err)
			if len(waiters) > 0 && waiters[0].first <= i {
				waiters[0].err = m.wrap(err)
			}
		}
	}
}

// maintain does one step of sweeping, retention or tidying.
func (m *merger) maintain() {
	m.syncer.writing()
	worked, err := m.ledger.Maintain(m.clock.Physical())
	if worked {
		m.syncer.written()
	} else {
		m.syncer.unwritten()
	}
	m.maintaining = worked && err == nil
	if err == nil {
		m.queue.advanced()
		return
	}
	m.counters.lastError.Store(new(err.Error()))
	m.log.Error("a wildcard update or retention failed, and will be tried again", "error", err)
	// A get that waits for its session's writes may be waiting for this one.
	for _, batch := range m.unswept {
		for i := range batch.waiters {
			if w := &batch.waiters[i]; w.visibleOnly {
				w.err = m.wrap(err)
			}
		}
	}
}

// release tells the waiters of the batches that are now visible, or hands them
// to the syncer.
func (m *merger) release() {
	_, swept := m.ledger.Sweeps()
	for ; len(m.unswept) > 0 && m.unswept[0].sweeps <= swept; m.unswept = m.unswept[1:] {
		done := &m.unswept[0]
		m.queue.visible(done.number)
		durable := done.waiters[:0]
		for _, w := range done.waiters {
			for _, expr := range w.wildcards {
				w.err = cmp.Or(w.err, m.wrap(m.ledger.Stuck(expr)))
			}
			if w.err != nil || w.visibleOnly {
				w.done(w.err)
			} else {
				durable = append(durable, w)
			}
		}
		m.syncer.notify(durable)
		*done = merged{}
	}
}
