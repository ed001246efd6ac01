package ledger

import (
	"strings"

	"github.com/varve-io/varve/backends"
)

// A wildcard event takes effect on samples that arrive later from the moment
// it is stored. A sweep rewrites the records that were already there, in
// bounded commits, and is resumed after a crash.

// sweepQueue holds the expressions whose keys are still to be rewritten.
type sweepQueue struct {
	exprs   []string
	waiting map[string]bool // those of exprs that have not begun
	next    string          // the key at which the first one resumes
	done    uint64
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

func sweepKey(expr string) []byte { return append([]byte{sweepSpace}, expr...) }

func (l *Ledger) queueSweep(expr string) {
	if !l.sweeps.waiting[expr] {
		l.tx.SetIndex(sweepKey(expr), []byte{1})
	}
	l.sweeps.push(expr)
}

func (l *Ledger) loadSweeps(r backends.Reader) error {
	queued, _ := l.Sweeps()
	l.sweeps = sweepQueue{}
	for entry, err := range r.Index([]byte{sweepSpace}, []byte{sweepSpace + 1}) {
		if err != nil {
			return err
		}
		l.sweeps.push(string(entry.Key[1:]))
	}
	// Whoever waits for a sweep now waits for all that are left.
	l.sweeps.done = max(queued, uint64(len(l.sweeps.exprs))) - uint64(len(l.sweeps.exprs))
	return nil
}

// Sweeps returns how many sweeps were ever queued, and how many are done. What
// Merge took is wholly visible once done has reached queued as it was then.
func (l *Ledger) Sweeps() (queued, done uint64) {
	return l.sweeps.done + uint64(len(l.sweeps.exprs)), l.sweeps.done
}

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
	if finished && err == nil {
		q.exprs, q.done = q.exprs[1:], q.done+1
	}
	return err
}

func (l *Ledger) finishSweeps() (err error) {
	for err == nil && len(l.sweeps.exprs) > 0 {
		err = l.Sweep()
	}
	return err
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
