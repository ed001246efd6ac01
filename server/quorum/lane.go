package quorum

import (
	"sync"
	"time"

	"github.com/varve-io/varve/internal/fault"
)

const (
	// A lane holds requests of up to maxLaneBytes, waiting or under way. Each
	// weighs its keys and values, and jobOverhead more for each.
	maxLaneBytes = 32 << 20
	jobOverhead  = 512
	// maxBatchBytes ends a batch.
	maxBatchBytes = 2 << 20
	// stallTimeout is how long a sender waits at a full lane that makes no progress.
	stallTimeout = 2 * time.Second
)

var errOverloaded = fault.Unavailable.Errorf("too many requests are waiting for the same replicas")

// lanes gather requests that need the same replicas into batches. A lane runs
// the first round of one batch at a time, in order, and all that arrives
// meanwhile makes the next batch: a lone request never waits, and under load the
// cost of a round is shared by thousands.
type lanes[T any] struct {
	// run does what must be done in order, and returns the rest, which overlaps
	// with later batches.
	run     func(batch []T) (rest func())
	workers *workers

	mu   sync.Mutex
	open map[uint64]*lane[T]
}

// lane exists while it holds a request. Its fields are guarded by lanes.mu.
type lane[T any] struct {
	batches  []batch[T] // the last is being filled
	held     int        // bytes
	draining bool
	progress time.Time
	room     chan struct{} // closed when held falls; nil until someone waits
}

type batch[T any] struct {
	jobs  []T
	bytes int
}

// add queues a job. If the lane is full it waits, or without patience refuses.
func (ls *lanes[T]) add(name uint64, job T, bytes int, patient bool) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.open[name]
	for ; l != nil && l.held >= maxLaneBytes; l = ls.open[name] {
		left := stallTimeout - time.Since(l.progress)
		if !patient || left <= 0 {
			return errOverloaded
		}
		if l.room == nil {
			l.room = make(chan struct{})
		}
		room := l.room
		ls.mu.Unlock()
		select {
		case <-room:
		case <-time.After(left):
		}
		ls.mu.Lock()
	}
	if l == nil {
		l = &lane[T]{progress: time.Now()}
	}
	if !l.draining {
		if !ls.workers.start(func() { ls.drain(name, l) }) {
			return errStopping
		}
		ls.open[name], l.draining = l, true
	}
	if n := len(l.batches); n == 0 || l.batches[n-1].bytes >= maxBatchBytes {
		l.batches = append(l.batches, batch[T]{})
	}
	last := &l.batches[len(l.batches)-1]
	last.jobs, last.bytes, l.held = append(last.jobs, job), last.bytes+bytes, l.held+bytes
	return nil
}

// busy reports whether a lane has a job whose first part is not done.
func (ls *lanes[T]) busy(name uint64) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.open[name] != nil && ls.open[name].draining
}

// drain runs the first part of one batch. It then hands the lane to a new
// goroutine if there is another batch, and does the rest itself.
func (ls *lanes[T]) drain(name uint64, l *lane[T]) {
	ls.mu.Lock()
	b := l.batches[0]
	l.batches[0], l.batches = batch[T]{}, l.batches[1:]
	ls.mu.Unlock()

	rest := ls.run(b.jobs)

	ls.mu.Lock()
	if l.draining = len(l.batches) > 0; l.draining {
		ls.workers.Go(func() { ls.drain(name, l) })
	}
	ls.mu.Unlock()

	rest()

	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.held, l.progress = l.held-b.bytes, time.Now()
	if l.room != nil {
		close(l.room)
		l.room = nil
	}
	if l.held == 0 {
		delete(ls.open, name)
	}
}

// inHalves runs a batch as two.
func inHalves[T any](batch []T, run func([]T) func()) (rest func()) {
	first, second := run(batch[:len(batch)/2]), run(batch[len(batch)/2:])
	return func() {
		var other sync.WaitGroup
		other.Go(first)
		second()
		other.Wait()
	}
}

// workers are the goroutines that Close waits for. A worker may start another
// with Go at any time.
type workers struct {
	sync.WaitGroup
	mu     sync.Mutex
	closed bool
}

// hold is Add, unless the workers are closed.
func (w *workers) hold(n int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.Add(n)
	}
	return !w.closed
}

// start is Go, unless the workers are closed.
func (w *workers) start(f func()) bool {
	if !w.hold(1) {
		return false
	}
	go func() {
		defer w.Done()
		f()
	}()
	return true
}

func (w *workers) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.Wait()
}
