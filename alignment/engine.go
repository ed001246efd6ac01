package alignment

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

const (
	// announceGap is the least time between two announcements.
	announceGap = 20 * time.Millisecond
	// roundsPerSave is how often the roster is stored for the sake of its times.
	roundsPerSave = 6
)

// Engine aligns one replica with the others. It is for one goroutine at a time.
// After each call, call Tick no later than Deadline.
type Engine struct {
	Responder
	network Network
	log     *slog.Logger
	group   group
	roster  *membership.Roster
	// peers are in the order that they were met, which keeps runs repeatable.
	peers      []*peer
	mismatches []mismatch

	nextRound, nextSave, lastAnnouncement time.Time
	// announceAt, greetAt and stockDigestAt are zero unless one is due early.
	announceAt, greetAt, stockDigestAt time.Time
	discovery                          discovery
	lastRequest                        RequestID
	// copiedUpTo is where a copy that was cut goes on.
	copiedUpTo string
	reviewed   reviewProgress

	standing  membership.Standing
	eras      Eras
	counters  Counters
	lastError string
}

// New returns an engine that has sent nothing yet.
func New(cfg Config, store Store, network Network, now time.Time) (*Engine, error) {
	cfg.Limits = cmp.Or(cfg.Limits, DefaultLimits())
	e := &Engine{
		Responder: Responder{cfg: &cfg, store: store}, network: network, group: cfg.group(),
		log:       cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		nextRound: now, discovery: discovery{at: now.Add(firstDiscovery), wait: firstDiscovery},
	}
	stored, err := store.LoadRoster()
	if err != nil {
		return nil, err
	}
	self := membership.Entry{
		Replica: cfg.Replica, Node: cfg.Node, Storage: cfg.Storage, Born: hlc.FromTime(now),
		Durable: cfg.Durable, History: cfg.History,
	}
	if err := e.read(func(data Snapshot) (err error) {
		e.roster, err = membership.Open(self, stored, data.Collected())
		return err
	}); err != nil {
		return nil, err
	}
	e.standing = e.roster.Standing(&e.roster.Self)
	store.SetDelivered(e.roster.Delivered())
	return e, nil
}

// TokenKey returns the liveliness token that tells others of this replica.
// Declare it after the subscribers and queryables.
func (e *Engine) TokenKey() string { return e.group.announcementKey(e.cfg.Replica) }

// Receive takes a publication that matches StockDigests or Announcements, and
// the time at which it arrived.
func (e *Engine) Receive(now time.Time, key string, m Message) {
	defer e.advance(now)
	if g, node, ok := parseStockDigestKey(key); ok && !bytes.Equal(m.Attachment, []byte(varveMark)) {
		e.hearZenohd(now, g, node, m.Payload)
	} else if g, replica, ok := parseAnnouncementKey(key); ok && replica != e.cfg.Replica {
		e.hearVarve(now, g, replica, m.Payload)
	}
}

// Token takes the news that a token matching Announcements came or went.
func (e *Engine) Token(now time.Time, key string, alive bool) {
	defer e.advance(now)
	g, replica, ok := parseAnnouncementKey(key)
	switch {
	case !ok || replica == e.cfg.Replica:
	case alive:
		// The second digest covers writes that were on their way at the first.
		e.announceSoon(now)
		e.greetAt = now.Add(max(e.cfg.PropagationDelay, announceGap))
		if g != e.group {
			return
		}
		if p := e.peer(replica, false); p != nil {
			p.token, p.askWait = true, 0
		}
	default:
		e.dropMismatch(replica)
		if p := e.findPeer(replica); p != nil {
			p.token, p.tokenLost = false, now
			e.lose(now, p)
		}
	}
}

// Tick does what has come due.
func (e *Engine) Tick(now time.Time) { e.advance(now) }

// Deadline returns when Tick is due next.
func (e *Engine) Deadline() time.Time {
	deadline := e.nextRound
	for _, t := range [...]time.Time{e.announceAt, e.greetAt, e.stockDigestAt, e.discovery.at} {
		deadline = earliest(deadline, t)
	}
	for _, p := range e.peers {
		if p.due && p.pull == nil {
			deadline = earliest(deadline, p.notBefore)
		}
	}
	return deadline
}

// earliest takes a zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// expire reports whether a time that is set has come, and then clears it.
func expire(t *time.Time, now time.Time) bool {
	if t.IsZero() || now.Before(*t) {
		return false
	}
	*t = time.Time{}
	return true
}

// advance ends every input. The roster is stored before it is announced.
func (e *Engine) advance(now time.Time) {
	if expire(&e.nextRound, now) {
		e.nextRound, e.announceAt, e.stockDigestAt = now.Add(e.cfg.Interval), now, now
		e.forgetSilent(now)
	}
	for _, p := range e.peers {
		if p.due && p.pull == nil && !now.Before(p.notBefore) {
			p.due = false
			e.consider(now, p)
		}
	}
	e.note("the list of replicas could not be stored", e.keepRoster(now))
	if expire(&e.greetAt, now) {
		e.announceSoon(now)
	}
	if e.standing == membership.Forgotten {
		e.stockDigestAt, e.discovery.at = time.Time{}, time.Time{} // a zenohd would pull from it
	}
	if expire(&e.stockDigestAt, now) {
		e.note("no digest could be made", e.publishStockDigest(now))
	}
	if expire(&e.announceAt, now) {
		e.note("no digest could be made", e.announce(now))
	}
	if expire(&e.discovery.at, now) {
		e.discover(now)
	}
}

// note logs a failure, unless it repeats the last.
func (e *Engine) note(what string, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && e.lastError != what+": "+err.Error() {
		e.lastError = what + ": " + err.Error()
		e.log.Error(what, "error", err)
	}
}

func (e *Engine) announceSoon(now time.Time) {
	at := e.lastAnnouncement.Add(announceGap)
	if at.Before(now) {
		at = now
	}
	e.announceAt = earliest(e.announceAt, at)
}

func (e *Engine) keepRoster(now time.Time) error {
	e.roster.Promote()
	changed := e.roster.Changed()
	if !changed && now.Before(e.nextSave) {
		return nil
	}
	e.nextSave = now.Add(roundsPerSave * e.cfg.Interval)
	// With history a tombstone is an event like any other, and goes with it.
	limit := hlc.MaxTime
	var collected, untold hlc.Time
	err := e.read(func(data Snapshot) error {
		held := e.holdings(now, data)
		if collected = data.Collected(); e.cfg.History {
			limit, untold = data.Horizon(History), e.roster.Untold(held)
		}
		return held.err
	})
	if err == nil && untold&^fraction > limit {
		err = e.store.DropHistory(untold)
	}
	if err != nil {
		return err
	}
	e.roster.Advance(hlc.FromTime(now), e.cfg.TombstoneAge, limit)
	if e.roster.Changed() || changed {
		e.announceSoon(now)
	}
	e.store.SetDelivered(e.roster.Delivered())
	err = errors.Join(e.store.Fence(e.roster.Collected), e.store.SaveRoster(e.roster.Append(nil)))
	if err == nil && e.roster.Collectable()&^fraction > collected {
		err = e.store.Collect(e.roster.Collectable())
	}
	e.changeStanding(now)
	return err
}

func (e *Engine) changeStanding(now time.Time) {
	standing := e.roster.Standing(&e.roster.Self)
	if standing == e.standing {
		return
	}
	switch e.standing = standing; standing {
	case membership.Stale:
		e.log.Error("this replica and its group have dropped different tombstones, so it may hold deleted values and does not count in quorums; "+
			"'varve forget' it to have it set its data aside and rejoin", "replica", e.cfg.Replica)
	case membership.Forgotten:
		e.log.Warn("this replica was forgotten by its group", "replica", e.cfg.Replica)
		for _, p := range e.peers {
			e.abandon(now, p)
		}
	default:
		e.log.Info("replica is "+string(standing), "replica", e.cfg.Replica)
	}
}

func (e *Engine) publishStockDigest(now time.Time) error {
	return e.read(func(data Snapshot) error {
		digest, err := digestOf(data, e.cfg.Settings, e.group, hlc.FromTime(now))
		if err == nil {
			e.eras = digest.eras()
			e.network.Publish(e.group.stockDigestKey(e.cfg.Node), Message{Payload: digest.append(nil), Attachment: []byte(varveMark)})
		}
		return err
	})
}

func (e *Engine) announce(now time.Time) error {
	a := announcement{profile: e.cfg.Profile, sent: hlc.FromTime(now), roster: e.roster}
	e.lastAnnouncement = now
	for _, p := range e.peers {
		a.behind = a.behind || p.pull != nil && p.pull.expected() > e.cfg.Limits.many()
		// A token can overtake its replica's subscriber, so ask until it answers.
		if p.token && !p.reachable && p.askWait < e.cfg.Interval {
			p.askWait = max(2*p.askWait, firstRetry)
			a.asking, e.announceAt = true, earliest(e.announceAt, now.Add(p.askWait))
		}
	}
	return e.read(func(data Snapshot) (err error) {
		digest, digestErr := digestOf(data, e.cfg.Settings, e.group, a.sent)
		var lackErr error
		a.lack, lackErr = lackOf(data, e.cfg.History)
		a.sums, err = ownSums(data, e.cfg.History)
		if err = errors.Join(err, digestErr, lackErr); err == nil {
			a.eras, e.eras = digest.eras(), digest.eras()
			e.network.Publish(e.TokenKey(), Message{Payload: a.append(nil)})
		}
		return err
	})
}

// Forget strikes a replica off for good, or all the stopped replicas of a node,
// and returns how many it struck off.
func (e *Engine) Forget(now time.Time, id hlc.ID) (int, error) {
	defer e.advance(now)
	n, err := e.roster.Forget(id, func(replica hlc.ID) bool {
		p := e.findPeer(replica)
		return p != nil && p.heard != nil && p.heard.roster.Stale
	})
	if n == 0 || err != nil {
		return 0, err
	}
	return n, e.keepRoster(now)
}
