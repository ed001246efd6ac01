package filter

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// Downsampling limits the rate of messages on each transport.
type Downsampling struct {
	Scope
	// Rates are tried in order, and the first that intersects a key applies.
	Rates []Rate
}

// Rate is one allowance, which all the keys of its expression share.
type Rate struct {
	KeyExpr string
	// Hertz is how many messages may pass each second. Zero lets none.
	Hertz float64
}

// LowPass stops the messages on included keys whose payload and attachment
// together are larger than Limit bytes.
type LowPass struct {
	Scope
	KeyExprs []string
	Limit    int
}

// Overwrite changes the QoS of the messages that meet its conditions.
type Overwrite struct {
	Scope
	// KeyExprs, unless empty, must include the key.
	KeyExprs []string
	// MinSize and MaxSize bound the payload. A nil MaxSize is no bound.
	MinSize int
	MaxSize *int
	If, Set QoS
	// Shift is added to the priority, within RealTime and Background.
	Shift int
}

// QoS names some settings of a message, and leaves the others open.
type QoS struct {
	// Priority is open if it is wire.Control.
	Priority wire.Priority
	// Mask selects the flags that are named, and Flags has their values.
	Mask, Flags wire.QoS
}

func (o *Overwrite) apply(m *Traffic) {
	switch {
	case !o.covers(m.Flow, m.Kind), m.Payload < o.MinSize, o.MaxSize != nil && m.Payload > *o.MaxSize:
		return
	case o.If.Priority != wire.Control && o.If.Priority != m.QoS.Priority(), m.QoS&o.If.Mask != o.If.Flags:
		return
	case len(o.KeyExprs) > 0 && !anyMatch(o.KeyExprs, m.Key, keyexpr.Includes):
		return
	}
	m.QoS = m.QoS&^o.Set.Mask | o.Set.Flags
	if o.Set.Priority != wire.Control {
		m.QoS = m.QoS.WithPriority(o.Set.Priority)
	}
	if o.Shift != 0 {
		m.QoS = m.QoS.WithPriority(wire.Priority(min(max(int(m.QoS.Priority())+o.Shift, int(wire.RealTime)), int(wire.Background))))
	}
}

// Traffic describes one sample, query or reply.
type Traffic struct {
	Flow Flow
	Kind Message
	Key  string
	// Payload and Attachment are sizes in bytes.
	Payload, Attachment int
	QoS                 wire.QoS
}

// Shaper applies the items that concern one transport. A nil Shaper changes
// nothing. It is safe for concurrent use.
type Shaper struct {
	started    time.Time
	samplers   []sampler
	overwrites []Overwrite
	lowPass    []LowPass
}

type sampler struct {
	*Downsampling
	// next is, by rate and direction, the earliest time for another message.
	next [][2]atomic.Int64
}

// ShaperOf returns a new Shaper for a transport, or nil if it needs none.
func (c *Config) ShaperOf(who Identity) *Shaper {
	s := &Shaper{started: time.Now()}
	for _, item := range c.Downsampling {
		if item.matches(&who) {
			s.samplers = append(s.samplers, sampler{&item, make([][2]atomic.Int64, len(item.Rates))})
		}
	}
	for _, item := range c.Overwrites {
		if item.matches(&who) {
			s.overwrites = append(s.overwrites, item)
		}
	}
	for _, item := range c.LowPass {
		if item.matches(&who) {
			s.lowPass = append(s.lowPass, item)
		}
	}
	if s.samplers == nil && s.overwrites == nil && s.lowPass == nil {
		return nil
	}
	return s
}

// Shape returns the QoS that a message goes on with, or why it does not.
func (s *Shaper) Shape(m Traffic) (wire.QoS, error) {
	if s == nil {
		return m.QoS, nil
	}
	for i := range s.samplers {
		if !s.samplers[i].admits(&m, s.started) {
			return 0, ErrDownsampled
		}
	}
	if !s.Fits(m) {
		return 0, ErrOversized
	}
	for i := range s.overwrites {
		s.overwrites[i].apply(&m)
	}
	return m.QoS, nil
}

// Fits reports whether a message is within every size limit.
func (s *Shaper) Fits(m Traffic) bool {
	if s == nil {
		return true
	}
	for i := range s.lowPass {
		if item := &s.lowPass[i]; m.Payload+m.Attachment > item.Limit && item.covers(m.Flow, m.Kind) && anyMatch(item.KeyExprs, m.Key, keyexpr.Includes) {
			return false
		}
	}
	return true
}

func (s *sampler) admits(m *Traffic, started time.Time) bool {
	if !s.covers(m.Flow, m.Kind) {
		return true
	}
	for i, rate := range s.Rates {
		if keyexpr.Intersects(rate.KeyExpr, m.Key) {
			next, now := &s.next[i][m.Flow/Egress], int64(time.Since(started))
			period := int64(min(float64(time.Second)/rate.Hertz, math.MaxInt64/2))
			due := next.Load()
			return rate.Hertz > 0 && now >= due && next.CompareAndSwap(due, now+period)
		}
	}
	return true
}
