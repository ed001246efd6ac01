package status

import (
	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/server/replica"
)

func (m metrics) replication(s *replica.Status) {
	m.gauge("replication_counts", "1 if this replica counts in quorums.", oneIf(s.Standing.Counts()))
	m.gauge("replication_members", "Members of the group, reachable or not.", float64(s.Members))
	m.gauge("replication_mismatches", "Replicas that cannot align because their settings differ.", float64(len(s.Mismatches)))
	m.counter("replication_pulls", "Pulls begun.", s.Pulls)
	m.counter("replication_failed_pulls", "Pulls that failed.", s.FailedPulls)
	m.counter("replication_taken_events", "Events that pulls brought.", s.EventsTaken)
	m.counter("replication_sent_bytes", "Bytes of this replica's queries.", s.BytesSent)
	m.counter("replication_received_bytes", "Bytes of the replies to them.", s.BytesReceived)
	m.counter("replication_malformed_digests", "Digests that could not be read.", s.Malformed)
	m.counter("replication_undelivered_history_events", "History dropped before every replica had confirmed it.", s.UndeliveredHistory)
	for _, p := range s.Peers {
		peer := m.with("replica", p.Replica.String()).with("node", p.Node.String())
		peer.gauge("replica_reachable", "1 if the other replica can be reached.", oneIf(p.Agreement != alignment.Unreachable))
		peer.gauge("replica_aligned", "1 if the last comparison found no difference.", oneIf(p.Agreement == alignment.Aligned))
		peer.gauge("replica_unsettled", "1 if a difference has outlasted several pulls.", oneIf(p.Agreement == alignment.Unsettled))
		peer.gauge("replica_last_contact_timestamp_seconds", "When it was last heard.", float64(p.LastContact.UnixMilli())/1e3)
		peer.gauge("replica_pull_taken_events", "Events taken by the pull in progress.", float64(p.Taken))
		peer.gauge("replica_pull_expected_events", "Events that it is expected to take.", float64(p.Expected))
		peer.gauge("replica_clock_skew_seconds", "How far its clock is ahead.", p.SkewSeconds)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
