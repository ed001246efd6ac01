package quorum

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
)

const (
	// A replica with this many requests or bytes unanswered is sent no more.
	maxUnanswered      = 8192
	maxUnansweredBytes = 128 << 20
	// latencyMemory is how long a measurement holds. After it, a replica that
	// was slow gets another chance.
	latencyMemory = 10 * time.Second
)

// path is what a coordinator knows of the way to one replica.
type path struct {
	key                         string
	unanswered, unansweredBytes atomic.Int64

	mu       sync.Mutex
	smoothed time.Duration
	measured time.Time
}

// latency returns how long the replica takes to answer, or zero if that is not
// known, which makes it the nearest until it has been tried.
func (p *path) latency() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.measured) > latencyMemory {
		return 0
	}
	return p.smoothed
}

// observe takes in how long an answer took, or has taken so far.
func (p *path) observe(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if took > 4*p.smoothed || time.Since(p.measured) > latencyMemory {
		p.smoothed = took
	} else {
		p.smoothed += (took - p.smoothed) / 4
	}
	p.measured = time.Now()
}

// call sends m an encoded request, and waits for the response.
func (c *Coordinator) call(m *member, encoded []byte, faces []uint64, deadline time.Time) (*response, error) {
	size := int64(len(encoded))
	requests, bytes := m.unanswered.Add(1), m.unansweredBytes.Add(size)-size
	defer m.unanswered.Add(-1)
	defer m.unansweredBytes.Add(-size)
	if requests > maxUnanswered || bytes > maxUnansweredBytes {
		return nil, fault.Unavailable.Errorf("it has too many requests unanswered")
	}
	if m.host != nil {
		ctx, cancel := context.WithDeadlineCause(c.ctx, deadline, errSilent)
		defer cancel()
		payload, err := m.host.serve(ctx, encoded, nil, faces)
		if err != nil {
			return nil, err
		}
		return decodeResponse(payload)
	}
	var withheld atomic.Bool
	trusts := func(to *netcore.Origin) bool {
		trusted := c.mayBeAsked(to, encoded)
		withheld.Store(!trusted)
		return trusted
	}
	for reply, err := range c.session.Get(c.ctx, m.key, netcore.WithPayload(encoded), netcore.WithTrust(trusts),
		netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(max(time.Until(deadline), time.Millisecond))) {
		if err == nil {
			r, err := decodeResponse(reply.Payload)
			if err == nil {
				r.from = reply.From
			}
			return r, err
		}
		if withheld.Load() {
			return nil, errUntrusted
		}
		if refusal, ok := errors.AsType[*netcore.ReplyError](err); ok {
			if string(refusal.Payload) == string(fault.Text(errJoining)) {
				return nil, errJoining
			}
			return nil, cmp.Or(fault.Parse(refusal.Payload), fault.Unavailable.Errorf("%w", err))
		}
		return nil, fault.Unavailable.Errorf("%w", err)
	}
	return nil, errGone
}

var (
	errSilent = fault.Unavailable.Errorf("it did not answer in time")
	errGone   = fault.Unavailable.Errorf("it is gone")
)
