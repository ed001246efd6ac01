package quorum

import "sync/atomic"

// Stats counts the quorums that a node has run since it started.
type Stats struct {
	// Reads and Writes count requests, the failed ones too. A batch is one.
	Reads, FailedReads   uint64
	Writes, FailedWrites uint64
	// Substitutes were asked because another replica had failed or was slow.
	Substitutes uint64
	// RepairedEvents were sent to replicas that a read found to lack them.
	RepairedEvents uint64
	// StampsAhead had to follow a timestamp beyond the drift limit.
	StampsAhead uint64
}

type counters struct {
	reads, writes                            outcomes
	substitutes, repairedEvents, stampsAhead atomic.Uint64
}

type outcomes struct{ all, failed atomic.Uint64 }

// count notes how a request has ended, and returns that.
func (o *outcomes) count(err error) error {
	if o.all.Add(1); err != nil {
		o.failed.Add(1)
	}
	return err
}

// Stats returns the current counts.
func (c *Coordinator) Stats() Stats {
	n := &c.counters
	return Stats{
		Reads: n.reads.all.Load(), FailedReads: n.reads.failed.Load(),
		Writes: n.writes.all.Load(), FailedWrites: n.writes.failed.Load(),
		Substitutes: n.substitutes.Load(), RepairedEvents: n.repairedEvents.Load(), StampsAhead: n.stampsAhead.Load(),
	}
}
