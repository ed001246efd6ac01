package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"runtime"
	"slices"
)

// trial is one round of a scenario on one side. Its methods end the round when
// something fails, so only the scenario's own goroutine may call them.
type trial struct {
	side side

	options  options
	results  results
	cleanups []func()
	err      error
}

func runTrial(s *scenario, name side, o options, into results) error {
	t := &trial{side: name, options: o, results: into}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.run(t)
	}()
	<-done
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return t.err
}

func (t *trial) check(err error) {
	if err != nil {
		t.err = err
		runtime.Goexit()
	}
}

func (t *trial) failf(format string, args ...any) { t.check(fmt.Errorf(format, args...)) }

// cleanup runs f when the round ends, before those that were added earlier.
func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// dir returns a new folder under $TMPDIR that lasts for the round.
func (t *trial) dir() string {
	dir, err := os.MkdirTemp("", "varve-bench-")
	t.check(err)
	t.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// size scales a count, to a multiple of 1,000.
func (t *trial) size(n int) int {
	return 1000 * int(math.Ceil(float64(n)*t.options.scale/1000))
}

// seconds scales a duration, but keeps it long enough to measure.
func (t *trial) seconds(s float64) float64 { return max(s*t.options.scale, min(s, 0.3)) }

// wants reports whether any of the rows was asked for.
func (t *trial) wants(rows ...*row) bool {
	return slices.ContainsFunc(rows, func(r *row) bool { return t.options.rows.MatchString(r.name) })
}

func (t *trial) record(r *row, f figure) { t.recordAs(t.side, r, f) }

// recordAs records a figure for a side that is a case of this trial.
func (t *trial) recordAs(name side, r *row, f figure) {
	if !t.wants(r) {
		return
	}
	if t.options.scale != 1 {
		f.Note = joinNotes(fmt.Sprint("at scale ", t.options.scale), f.Note)
	}
	log.Printf("  %-28s %12s %10s CPU %10s resident  %s", r.name, r.unit.format(f.Value), inSeconds.format(f.CPU), inBytes.format(f.Resident), f.Note)
	t.results.add(r.name, name, f)
}
