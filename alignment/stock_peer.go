package alignment

import (
	"bytes"
	"slices"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

const (
	// A zenohd shows itself only by its digests, an interval apart. A replica
	// that starts asks around instead, at doubling waits within one interval.
	firstDiscovery = 200 * time.Millisecond
	// maxProbedIntervals bounds the recent intervals asked for without a digest.
	maxProbedIntervals = 1024
)

type discovery struct {
	at      time.Time
	wait    time.Duration
	request RequestID
}

func (e *Engine) discover(now time.Time) {
	d := &e.discovery
	d.request = e.send(Request{
		Key: e.group.stockAlignerKey("*"), Message: Message{Attachment: appendTag(nil, askDiscovery)}, Timeout: d.wait + time.Second,
	})
	if d.wait *= 2; d.wait < e.cfg.Interval/2 {
		d.at = now.Add(d.wait)
	}
}

func (e *Engine) discovered(now time.Time, m Message) {
	r := readStock(m.Attachment)
	tag := r.tag()
	node, err := hlc.ParseID(r.string())
	if tag != tellDiscovery || err != nil || bytes.Equal(m.Payload, []byte(varveMark)) {
		return
	}
	if p := e.findPeer(node); p == nil || !p.reachable {
		e.meetZenohd(now, node, nil)
	}
}

func (e *Engine) hearZenohd(now time.Time, g group, node hlc.ID, payload []byte) {
	if g != e.group {
		e.guessMismatch(now, g, node)
		return
	}
	digest, err := decodeStockDigest(payload)
	if err != nil || digest.group != g {
		e.counters.Malformed++
		return
	}
	e.meetZenohd(now, node, digest)
}

func (e *Engine) meetZenohd(now time.Time, node hlc.ID, digest *stockDigest) {
	p := e.peer(node, true)
	if p == nil {
		return
	}
	e.roster.Meet(membership.Entry{Replica: node, Node: node, Zenohd: true}, hlc.FromTime(now))
	if p.digest = digest; digest != nil {
		p.eras = digest.eras()
	}
	if e.contact(now, p) {
		e.stockDigestAt = now
	}
}

// compareZenohd returns the pull that p's digest calls for, if any.
func (e *Engine) compareZenohd(now time.Time, p *peer, data Snapshot) (*pull, error) {
	if p.digest == nil {
		return &pull{dialect: newStockPull(e.cfg, e.store, e.unknownDigest(now), true)}, nil
	}
	mine, err := digestOf(data, e.cfg.Settings, e.group, hlc.FromTime(now))
	if err != nil {
		return nil, err
	}
	// Totals do not depend on where each side's clock puts the eras.
	total, cold := mine.eras().total()^p.eras.total(), mine.cold^p.digest.cold
	if total == 0 {
		e.agree(now, p)
		return nil, nil
	}
	p.aligned = false
	theirs, difference := *p.digest, [2]uint64{cold, total ^ cold}
	for i := range difference {
		if difference[i] == 0 {
			p.backoffs[i] = backoff{}
		} else if p.backoffs[i].holds(now, difference[i]) {
			difference[i] = 0
		}
	}
	if difference == [2]uint64{} {
		return nil, nil
	}
	if difference[1] == 0 {
		theirs.warm, theirs.hot = nil, nil
	}
	return &pull{dialect: newStockPull(e.cfg, e.store, &theirs, difference[0] != 0), difference: difference}, nil
}

// unknownDigest stands for a digest that differs in every recent interval.
func (e *Engine) unknownDigest(now time.Time) *stockDigest {
	d, era := &stockDigest{}, e.cfg.erasAt(hlc.FromTime(now))
	for i := era.present + 1; i > era.warm && len(d.warm) < maxProbedIntervals; i-- {
		d.warm = append(d.warm, intervalSum{i - 1, 1})
	}
	slices.Reverse(d.warm)
	return d
}

func (e *Engine) pulledZenohd(now time.Time, p *peer, ended *pull) {
	if ended.taken > 0 {
		p.due = p.digest != nil // to see whether that settled it
		return
	}
	for i, difference := range ended.difference {
		if difference != 0 {
			p.backoffs[i].strike(now, difference, e.cfg.Interval)
		}
	}
}
