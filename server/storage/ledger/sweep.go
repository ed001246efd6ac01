package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
)

// A wildcard event takes effect on samples that arrive later from the moment
// it is stored. A sweep rewrites the records that were already there, in
// bounded commits, and is resumed after a crash. One that fails, on damage or a
// full disk, leaves the queue so that the others go on, and is tried again when
// there is nothing else to do.

// sweepQueue holds the expressions whose keys are still to be rewritten.
type sweepQueue struct {
	exprs   []string
	waiting map[string]bool // those of exprs that have not begun
	next    string          // the key at which the first one resumes
	done    uint64
	stuck   map[string]error // those whose last try failed, and why
}

func (q *sweepQueue) push(expr string) {
	if q.waiting == nil {
		q.waiting = map[string]bool{}
	}
	if !q.waiting[expr] {
		expr = strings.Clone(expr)
		q.exprs, q.waiting[expr] = append(q.exprs, expr), true
	}
}

// retry queues the stuck sweeps again.
func (q *sweepQueue) retry(most int) {
	for _, expr := range slices.Collect(maps.Keys(q.stuck))[:min(most, len(q.stuck))] {
		q.push(expr)
	}
}

func sweepKey(expr string) []byte { return append([]byte{sweepSpace}, expr...) }

func (l *Ledger) queueSweep(expr string) {
	if !l.sweeps.waiting[expr] {
		l.tx.SetIndex(sweepKey(expr), []byte{1})
	}
	l.sweeps.push(expr)
}

func (l *Ledger) loadSweeps(r backends.Reader) error {
	queued, _ := l.Sweeps()
	was := l.sweeps
	l.sweeps = sweepQueue{stuck: was.stuck}
	for entry, err := range r.Index([]byte{sweepSpace}, []byte{sweepSpace + 1}) {
		if err != nil {
			return err
		}
		if expr := string(entry.Key[1:]); was.stuck[expr] == nil || slices.Contains(was.exprs, expr) {
			l.sweeps.push(expr)
		}
	}
	// Whoever waits for a sweep now waits for all that are left.
	l.sweeps.done = max(queued, uint64(len(l.sweeps.exprs))) - uint64(len(l.sweeps.exprs))
	return nil
}

// Sweeps returns how many sweeps were ever queued, and how many are done. What
// Merge took is wholly visible once done has reached queued as it was then,
// but for the wildcards that are Stuck.
func (l *Ledger) Sweeps() (queued, done uint64) {
	return l.sweeps.done + uint64(len(l.sweeps.exprs)), l.sweeps.done
}

// Stuck returns why the keys of expr have not all been rewritten, if that failed.
func (l *Ledger) Stuck(expr string) error { return l.sweeps.stuck[expr] }

// Sweep does one commit's worth of the oldest sweep, if there is one.
func (l *Ledger) Sweep() error {
	q, finished := &l.sweeps, false
	err := l.write(func() (err error) {
		if len(q.exprs) == 0 {
			return nil
		}
		expr := q.exprs[0]
		if q.next == "" {
			delete(q.waiting, expr)
		}
		if q.next, err = l.sweepFrom(expr, q.next); q.next == "" && !q.waiting[expr] {
			l.tx.DropIndex(sweepKey(expr))
		}
		finished = q.next == ""
		return err
	})
	if err != nil && len(q.exprs) > 0 {
		if q.stuck == nil {
			q.stuck = map[string]error{}
		}
		delete(q.waiting, q.exprs[0])
		q.stuck[q.exprs[0]], q.next, finished = err, "", true
	} else if finished {
		delete(q.stuck, q.exprs[0])
	}
	if finished {
		q.exprs, q.done = q.exprs[1:], q.done+1
	}
	return err
}

// runSweeps empties the queue, and returns the first failure.
func (l *Ledger) runSweeps() (err error) {
	for len(l.sweeps.exprs) > 0 {
		err = cmp.Or(err, l.Sweep())
	}
	return err
}

// finishSweeps returns nil once no sweep is left, not even a stuck one.
func (l *Ledger) finishSweeps() error {
	l.sweeps.retry(len(l.sweeps.stuck))
	return l.runSweeps()
}

// sweepFrom returns the key at which to go on, or "" when it is done.
func (l *Ledger) sweepFrom(expr, from string) (next string, err error) {
	visited := 0
	for record, err := range scan(l.tx, expr, from, backends.Heads) {
		if err != nil {
			return "", err
		}
		if visited++; l.full() || visited > 16*stepEvents {
			return strings.Clone(record.Key), nil
		}
		if done, err := l.sweepKey(record); !done || err != nil {
			return strings.Clone(record.Key), err
		}
	}
	return "", nil
}

func (l *Ledger) sweepKey(record *backends.Event) (done bool, err error) {
	if l.settings.History {
		if upTo := l.wildcards.PurgedUpTo(record.Key, 0); !upTo.IsZero() {
			if done, err := l.eraseHistory(record.Key, justAfter(upTo)); !done || err != nil {
				return false, err
			}
		}
	}
	next, err := l.cover(record)
	if err == nil && next != record {
		l.setRecord(record, next)
	}
	return true, err
}
