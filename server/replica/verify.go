package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage/ledger"
)

const (
	verifyTimeout = time.Minute
	// farFuture is how far ahead an event must be dated to be no live write.
	farFuture = time.Minute
	// ProgressPeriod is how often a verification shows that it is alive.
	ProgressPeriod = 500 * time.Millisecond
)

// Report is one line of a verification: a finding, or the totals so far.
type Report struct {
	Finding *Finding `json:"finding,omitempty"`
	// Damage names something that a check could not read. Rebuilt says that the
	// store has since been replaced by a copy without it.
	Damage  string `json:"damage,omitempty"`
	Rebuilt bool   `json:"rebuilt,omitempty"`
	// Replicas counts those compared, and Skipped names the rest with the reason.
	Replicas int      `json:"replicas"`
	Skipped  []string `json:"skipped,omitempty"`
	Compared uint64   `json:"compared"`
	Findings uint64   `json:"findings"`
	Repaired uint64   `json:"repaired"`
	// Done marks the last report.
	Done bool `json:"done,omitempty"`
}

// Finding is an event on which replicas disagree. It names them by their nodes.
type Finding struct {
	Key       string        `json:"key"`
	Timestamp hlc.Timestamp `json:"timestamp"`
	History   bool          `json:"history,omitempty"`
	// Agree hold the version that a repair keeps.
	Agree  []hlc.ID `json:"agree"`
	Differ []hlc.ID `json:"differ,omitempty"`
	Lack   []hlc.ID `json:"lack,omitempty"`
}

type verifier struct {
	*Replica
	ctx      context.Context
	repair   bool
	emit     func(Report) error
	report   Report
	showing  sync.Mutex // guards reported
	reported time.Time
	started  hlc.Time
	settled  time.Time // when the writes from before the start have arrived
}

// Verify compares every event, value included, with the varve replicas in
// reach, and current values with the zenohds. A repair gives each varve the version that most hold; of equally common ones
// the largest, which has lost nothing on its way through a zenohd; or else this
// replica's.
func (r *Replica) Verify(ctx context.Context, repair bool, emit func(Report) error) error {
	if !r.answers.enter(0) {
		return errBusy
	}
	defer r.answers.leave(0)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()

	v := verifier{Replica: r, ctx: ctx, repair: repair, emit: emit, started: r.session.Node().Clock().Now().Time}
	v.settled = time.Now().Add(min(r.storage.Config().Replication.PropagationDelay, ProgressPeriod))
	peers := []alignment.PeerStatus{{Replica: r.store.ledger.ReplicaID(), Node: r.session.ID(), History: r.storage.Config().History}}
	var zenohds []hlc.ID
	for _, p := range r.Status().Peers {
		switch {
		case p.Standing == membership.Replaced, p.Standing == membership.Forgotten:
		case p.Standing == membership.Stale:
			v.report.Skipped = append(v.report.Skipped, fmt.Sprintf("%v (%s)", p.Node, p.Standing))
		case p.Agreement == alignment.Unreachable:
			v.report.Skipped = append(v.report.Skipped, fmt.Sprintf("%v (%s)", p.Node, p.Agreement))
		case p.Standing == membership.Zenohd:
			zenohds = append(zenohds, p.Node)
		default:
			peers = append(peers, p)
		}
	}
	v.report.Replicas = len(peers) + len(zenohds)
	err := v.audit(alignment.Current, peers)
	if peers = slices.DeleteFunc(peers, func(p alignment.PeerStatus) bool { return !p.History }); err == nil && len(peers) > 0 {
		err = v.audit(alignment.History, peers)
	}
	for i := 0; i < len(zenohds) && err == nil; i++ {
		err = v.auditZenohd(zenohds[i])
	}
	if v.report.Done = true; err != nil {
		return err
	}
	return emit(v.report)
}

func (v *verifier) audit(set alignment.Set, peers []alignment.PeerStatus) error {
	var replicas []hlc.ID
	for _, p := range peers {
		replicas = append(replicas, p.Replica)
	}
	var (
		span alignment.Range
		err  error
	)
	if failure := v.call(v.ctx, func() { span, err = v.engine.SharedRange(set, replicas) }); failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	// What is written meanwhile is left out, or steady writes would never let it end.
	past := span
	past.To.Time = v.started
	if err := v.auditRange(past, replicas, peers); err != nil {
		return err
	}
	span.From.Time = max(span.From.Time, hlc.FromTime(time.Now().Add(farFuture)))
	return v.auditRange(span, replicas, peers)
}

func (v *verifier) auditRange(span alignment.Range, replicas []hlc.ID, peers []alignment.PeerStatus) error {
	for suspect, err := range v.engine.Audit(v.ask, replicas, span, &v.report.Compared) {
		if err == nil {
			err = v.examine(suspect, peers)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// examine reads a suspect again, since it may have been a write in flight.
func (v *verifier) examine(suspect *alignment.Suspect, peers []alignment.PeerStatus) (err error) {
	if err := v.awaitSettled(); err != nil {
		return err
	}
	bodies := make([][]byte, len(peers))
	for i, p := range peers {
		if bodies[i], err = v.engine.Fetch(v.ask, p.Replica, suspect); err != nil {
			return err
		}
	}
	best := bestVersion(bodies)
	if best == nil {
		return nil
	}
	var e backends.Event
	if err := decodeRecord(&e, &alignment.Record{Key: suspect.Key, Body: best}); err != nil {
		return err
	}
	finding := Finding{Key: e.Key, Timestamp: e.Timestamp, History: suspect.Set == alignment.History}
	for i, p := range peers {
		switch {
		case bytes.Equal(bodies[i], best):
			finding.Agree = append(finding.Agree, p.Node)
			continue
		case bodies[i] == nil:
			finding.Lack = append(finding.Lack, p.Node)
		default:
			finding.Differ = append(finding.Differ, p.Node)
		}
		if v.repair {
			if _, err := v.query(repairKey(p.Replica), append(binenc.AppendBytes(nil, e.Key), best...), v.mayRead); err != nil {
				return err
			}
		}
	}
	if len(finding.Agree) == len(peers) {
		return nil
	}
	if v.repair {
		v.report.Repaired++
	}
	return v.found(finding)
}

func (v *verifier) found(finding Finding) error {
	v.report.Findings++
	report := v.report
	report.Finding = &finding
	return v.emit(report)
}

func bestVersion(bodies [][]byte) (best []byte) {
	most := 0
	for _, body := range bodies {
		votes := 0
		for _, other := range bodies {
			if body != nil && bytes.Equal(body, other) {
				votes++
			}
		}
		if votes > most || votes == most && len(body) > len(best) {
			best, most = body, votes
		}
	}
	return best
}

func (v *verifier) showProgress() error {
	v.showing.Lock()
	defer v.showing.Unlock()
	if time.Since(v.reported) <= ProgressPeriod {
		return nil
	}
	v.reported = time.Now()
	return v.emit(v.report)
}

// ask goes on showing progress while it waits, since the first page of a crowded
// second takes as long as indexing all of it.
func (v *verifier) ask(key string, query alignment.Message) (reply alignment.Message, err error) {
	if err := v.showProgress(); err != nil {
		return reply, err
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if _, own := v.engine.Keys(); key == own {
			reply, err = v.engine.AnswerNative(query)
		} else {
			reply.Payload, err = v.query(key, query.Payload, v.mayWrite) // its answers decide a repair
		}
	}()
	for {
		select {
		case <-answered:
			return reply, err
		case <-time.After(ProgressPeriod):
			_ = v.showProgress() // an asker that has gone fails the next one too
		}
	}
}

func (v *verifier) query(key string, payload []byte, trusts func(*netcore.Origin) bool) ([]byte, error) {
	options := getOptions(alignment.Request{Message: alignment.Message{Payload: payload}, Timeout: verifyTimeout, Bulk: true})
	for reply, err := range v.session.Get(v.ctx, key, append(options, netcore.WithLocality(netcore.Anywhere), netcore.WithTrust(trusts))...) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		return reply.Payload, nil
	}
	return nil, fault.Unavailable.Errorf("%s did not answer", key)
}

func repairKey(replica hlc.ID) string { return "@varve/repair/" + replica.String() }

// answerRepair takes a key and an encoded event, and overwrites its own version.
func (r *Replica) answerRepair(q *netcore.Query) {
	if q.Key != repairKey(r.store.ledger.ReplicaID()) || !q.HasPayload {
		return
	}
	r.serve(q, messageOverhead, func(q *netcore.Query) error {
		if !r.mayWrite(q.From) {
			return errDenied
		}
		in := binenc.Reader{Rest: q.Payload}
		var e backends.Event
		if err := decodeRecord(&e, &alignment.Record{Key: string(in.Bytes()), Body: bytes.Clone(in.Rest)}); err != nil {
			return errors.Join(fault.Invalid.Errorf("the repair is malformed"), err)
		}
		if err := r.store.admit(&e); err != nil {
			return err
		}
		if err := r.store.write(func(l *ledger.Ledger) error { return l.Repair(&e) }); err != nil {
			return err
		}
		r.store.Refresh()
		return q.Reply(&netcore.Sample{Key: q.Key})
	})
}
