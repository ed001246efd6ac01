package alignment

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
)

// maxMismatches bounds the replicas of other groups that are kept track of.
const maxMismatches = 256

// Mismatch is a replica that holds some of the same keys, but cannot align.
type Mismatch struct {
	Node hlc.ID `json:"node"`
	// Storage is empty for a zenohd.
	Storage string `json:"storage,omitempty"`
	// Settings names each difference, as in "interval: 2s here, 3s there".
	Settings []string `json:"settings"`
}

type mismatch struct {
	Mismatch
	// id and group tell a replica apart. Settings is empty for an unrelated one.
	id    hlc.ID
	group group
	until time.Time
}

func (p Profile) differences(theirs Profile) (list []string) {
	onDelete := map[bool]string{false: "keep_history", true: "purge"}
	for _, s := range []struct {
		name       string
		here, them any
	}{
		{"key_expr", p.KeyExpr, theirs.KeyExpr},
		{"strip_prefix", fmt.Sprintf("%q", p.StripPrefix), fmt.Sprintf("%q", theirs.StripPrefix)},
		{"interval", p.Interval.Truncate(time.Millisecond), theirs.Interval.Truncate(time.Millisecond)},
		{"sub_intervals", p.SubIntervals, theirs.SubIntervals},
		{"hot", p.Hot, theirs.Hot},
		{"warm", p.Warm, theirs.Warm},
		{"propagation_delay", p.PropagationDelay, theirs.PropagationDelay},
		{"ttl", p.TTL, theirs.TTL},
		{"on_delete", onDelete[p.PurgeOnDelete], onDelete[theirs.PurgeOnDelete]},
	} {
		if s.here != s.them {
			list = append(list, fmt.Sprintf("%s: %v here, %v there", s.name, s.here, s.them))
		}
	}
	return list
}

// checkProfile reports whether the sender's settings keep it from aligning.
func (e *Engine) checkProfile(now time.Time, a *announcement) bool {
	them := &a.roster.Self
	if a.profile == e.cfg.Profile {
		e.dropMismatch(them.Replica)
		return false
	}
	if !e.cfg.Overlaps(a.profile.KeyExpr) {
		return true
	}
	list := e.cfg.differences(a.profile)
	if len(list) == 0 {
		return false
	}
	m := mismatch{Mismatch: Mismatch{them.Node, them.Storage, list}, id: them.Replica, group: a.profile.group()}
	if e.noteMismatch(now, m, a.profile.Interval) {
		e.announceSoon(now)
	}
	return true
}

// noteMismatch reports whether m is news.
func (e *Engine) noteMismatch(now time.Time, m mismatch, interval time.Duration) bool {
	m.until = now.Add(silentRounds*max(interval, e.cfg.Interval) + silenceSlack)
	if known := e.findMismatch(m.id, m.group); known != nil {
		*known = m
		return false
	}
	if len(e.mismatches) == maxMismatches {
		return false
	}
	e.mismatches = append(e.mismatches, m)
	if len(m.Settings) > 0 {
		e.log.Warn("a replica cannot align with this one, because their settings differ",
			"node", m.Node, "settings", strings.Join(m.Settings, "; "))
	}
	return true
}

func (e *Engine) findMismatch(id hlc.ID, g group) *mismatch {
	if at := slices.IndexFunc(e.mismatches, func(m mismatch) bool { return m.id == id && m.group == g }); at >= 0 {
		return &e.mismatches[at]
	}
	return nil
}

func (e *Engine) dropMismatch(id hlc.ID) {
	e.mismatches = slices.DeleteFunc(e.mismatches, func(m mismatch) bool { return m.id == id })
}

// guessMismatch looks into a zenohd's digest of another group. That shows only
// a hash of its settings, so the one that differs is found by trying the usual
// values of each. No match means another storage, or several differences.
func (e *Engine) guessMismatch(now time.Time, g group, node hlc.ID) {
	const unknownInterval = time.Minute
	m := mismatch{Mismatch: Mismatch{Node: node}, id: node, group: g}
	if known := e.findMismatch(node, g); known != nil {
		m = *known
	} else if len(e.mismatches) < maxMismatches {
		if theirs, ok := e.cfg.nearby(g); ok {
			m.Settings = e.cfg.differences(theirs)
		}
	}
	e.noteMismatch(now, m, unknownInterval)
}

// nearby finds a profile with fingerprint g that has Zenoh's default settings,
// or else differs from p in one.
func (p Profile) nearby(g group) (Profile, bool) {
	const tries = 1000
	changes := []func(q *Profile, n int){
		func(q *Profile, n int) { q.Interval = time.Duration(n) * time.Second },
		func(q *Profile, n int) { q.Interval = time.Duration(n) * 10 * time.Millisecond },
		func(q *Profile, n int) { q.SubIntervals = n },
		func(q *Profile, n int) { q.Hot = n },
		func(q *Profile, n int) { q.Warm = n },
		func(q *Profile, n int) { q.PropagationDelay = time.Duration(n) * 5 * time.Millisecond },
		func(q *Profile, n int) { q.StripPrefix = q.KeyExpr[:min(n, len(q.KeyExpr))] },
		func(q *Profile, _ int) { q.Settings = DefaultSettings() },
	}
	for _, change := range changes {
		for n := range tries + 1 {
			q := p
			if change(&q, n); q.group() == g {
				return q, true
			}
		}
	}
	return p, false
}
