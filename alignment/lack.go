package alignment

import (
	"slices"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// lack is what a replica knows that it does not hold. Every announcement and
// native reply has it, from the same snapshot as the rest, so that whoever
// pulls from the replica learns that it lacks the same.
type lack struct {
	// history is the time below its history horizon, and in its gaps.
	history Spans
	// refused says that it has refusals.
	refused bool
}

func lackOf(data Snapshot, history bool) (l lack, err error) {
	if history {
		if l.history, err = data.Gaps(); err != nil {
			return l, err
		}
		l.history = l.history.Union(Span{Until: firstSecond(data, History)})
	}
	for _, err := range data.Refusals("") {
		l.refused = true
		return l, err
	}
	return l, nil
}

func (l lack) append(b []byte) []byte { return l.history.Append(binenc.AppendFlags(b, l.refused)) }

func readLack(in *binenc.Reader) (l lack) {
	in.Flags(&l.refused)
	l.history = ReadSpans(in)
	return l
}

// splitReply returns the two parts of a native reply.
func splitReply(reply Message) (l lack, rest []byte, err error) {
	in := binenc.Reader{Rest: reply.Payload}
	if l = readLack(&in); in.Failed {
		err = errMalformed
	}
	return l, in.Rest, err
}

func (p *peer) keepsHistory() bool { return !p.zenohd && len(p.heard.sums) > int(History) }

// terms says how to merge what was pulled from p. Events from before the
// group's horizon are taken only from the group: a newcomer needs those, so its
// Store cannot refuse them yet, and it lacks the tombstones that would overrule
// anybody else's.
func (e *Engine) terms(p *peer, pull *pull) (t Terms) {
	if p.zenohd || !e.roster.Trusts(p.heard.roster) {
		t.From = e.roster.Collected &^ fraction
	}
	if !e.cfg.History {
		return t
	}
	// What a replica without history overwrote later, this one could have heard.
	t.Sparse = Spans{{Until: e.roster.Self.Born &^ fraction}}
	if p.keepsHistory() {
		t.Sparse = pull.sparse
	}
	t.Sparse = t.Sparse.Within(Span{e.roster.InStep(p.id) &^ fraction, hlc.MaxTime})
	return t
}

// closeGaps follows a comparison that found p's history equal to this one's,
// which is therefore whole wherever p's is.
func (e *Engine) closeGaps(p *peer, theirs lack) error {
	if !e.cfg.History || !p.keepsHistory() || p.heard.roster.Standing(&p.heard.roster.Self) != membership.Member {
		return nil
	}
	var gaps Spans
	if err := e.read(func(data Snapshot) (err error) {
		gaps, err = data.Gaps()
		return err
	}); err != nil {
		return err
	}
	if left := gaps.Within(theirs.history...); !slices.Equal(left, gaps) {
		return e.store.SetGaps(left)
	}
	return nil
}
