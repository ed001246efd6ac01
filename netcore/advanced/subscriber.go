package advanced

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
)

const (
	// maxHeld is how many samples of one publisher may wait for a missing one, and
	// maxHeldBytes how much those of all publishers may take.
	maxHeld      = 1 << 16
	maxHeldBytes = 64 << 20
	// maxStreams is how many publishers a subscriber remembers.
	maxStreams = 1 << 16
	// retention is how long a silent publisher without a live token is remembered.
	retention      = time.Hour
	defaultTimeout = 10 * time.Second
)

// SubscriberConfig says how hard a Subscriber tries to get every sample.
type SubscriberConfig struct {
	// History asks the caches that are in reach at the start for what they have.
	History bool
	// LatePublishers also asks each detectable publisher that comes into reach.
	LatePublishers bool
	// MaxSamples, for each publisher, and MaxAge limit both. Zero is no limit.
	MaxSamples int
	MaxAge     time.Duration

	// Recover asks for the samples of a gap, and holds later ones meanwhile. It
	// heeds publishers' heartbeats, and if Poll is set also asks that often.
	Recover bool
	Poll    time.Duration
	// OnMiss, if set, hears of the samples that are lost for good.
	OnMiss func(Miss)
	// OnError, if set, hears of a failed query, after which history may be missing.
	OnError func(error)

	// Detectable declares a token for the subscriber, with Meta added to its key.
	Detectable bool
	Meta       string
	// Timeout bounds each query. Zero means ten seconds.
	Timeout time.Duration
}

// Miss is a run of samples that a publisher sent and that will not be delivered.
type Miss struct {
	// Source names the publisher. Its Sequence is the first missing number.
	Source netcore.Source
	Count  uint32
}

// Subscriber delivers each publisher's samples in order and at most once.
type Subscriber struct {
	session *netcore.Session
	keyExpr string
	cfg     SubscriberConfig
	handler func(*netcore.Sample)
	parts   []io.Closer
	ctx     context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex // held around handler, OnMiss and OnError
	streams map[origin]*stream
	backlog backlog
	// asking counts the running queries that any publisher may answer.
	asking int
}

// NewSubscriber declares a subscriber. Its handler borrows each sample, is never
// called twice at once, and must not itself publish under keyExpr.
func NewSubscriber(session *netcore.Session, keyExpr string, handler func(*netcore.Sample), cfg SubscriberConfig) (*Subscriber, error) {
	s := &Subscriber{session: session, keyExpr: keyExpr, cfg: cfg, handler: handler, streams: map[origin]*stream{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if cfg.History {
		s.asking = 1 // live samples wait for the history from the first
	}
	live, err := session.Subscribe(keyExpr, s.receive)
	err = keep(&s.parts)(live, err)
	if cfg.Recover && err == nil {
		err = keep(&s.parts)(session.Subscribe(publishersOf(keyExpr), s.heartbeat))
	}
	if cfg.LatePublishers && err == nil {
		err = keep(&s.parts)(session.Liveliness().Subscribe(publishersOf(keyExpr), s.token, netcore.WithHistory()))
	}
	if cfg.Detectable && err == nil {
		err = keep(&s.parts)(session.Liveliness().Token(ownKey(keyExpr, "sub", session.NewSource(), cfg.Meta)))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if cfg.History {
		go s.ask(keyExpr+"/"+Marker+"/**", s.limits(), nil)
	}
	go s.tend(live.Done())
	return s, nil
}

// Close withdraws the subscriber. A handler may call it.
func (s *Subscriber) Close() error {
	s.cancel()
	return closeAll(s.parts)
}

func (s *Subscriber) deliver(sample *netcore.Sample) {
	if s.ctx.Err() == nil {
		s.handler(sample)
	}
}

func (s *Subscriber) stream(o origin) *stream {
	st := s.streams[o]
	if st == nil {
		if len(s.streams) >= maxStreams {
			s.forgetOne()
		}
		st = &stream{origin: o, deliver: s.deliver, backlog: &s.backlog}
		st.missed = func(count uint32) {
			if s.cfg.OnMiss != nil && s.ctx.Err() == nil {
				s.cfg.OnMiss(Miss{netcore.Source{ID: o.id, Entity: o.entity, Sequence: st.last + 1}, count})
			}
		}
		s.streams[o] = st
	}
	st.seen = time.Now()
	return st
}

// forgetOne drops the longest silent of a few publishers, after what it holds.
func (s *Subscriber) forgetOne() {
	var oldest *stream
	tries := 8
	for _, st := range s.streams {
		if oldest == nil || st.seen.Before(oldest.seen) {
			oldest = st
		}
		if tries--; tries == 0 {
			break
		}
	}
	oldest.flush()
	delete(s.streams, oldest.origin)
}

func (s *Subscriber) receive(sample *netcore.Sample) { s.take(sample, true) }

func (s *Subscriber) take(sample *netcore.Sample, live bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := originOf(sample.Source)
	if o.id.IsZero() {
		o = origin{id: sample.Timestamp.ID}
	}
	if o.id.IsZero() {
		s.deliver(sample)
		return
	}
	st := s.stream(o)
	waiting := s.asking > 0 || st.asking > 0
	switch {
	case !st.isNew(sample):
	case st.isNext(sample):
		st.pass(sample)
	case st.numbered && st.started && s.cfg.Recover:
		// What a running query was asked for may end before this new gap.
		if live && (len(st.held) == 0 || after(sample.Source.Sequence, st.held[len(st.held)-1].Source.Sequence+1)) {
			st.again = true
		}
		st.hold(sample)
		s.settle(st)
	case waiting:
		st.hold(sample)
	default:
		st.pass(sample)
	}
}

// settle decides what becomes of a stream's held samples, unless a query that
// may bring more is running.
func (s *Subscriber) settle(st *stream) {
	switch {
	case s.asking > 0 || st.asking > 0 || len(st.held) == 0:
	case st.again:
		s.recover(st)
	default:
		st.flush()
	}
}

// recover asks for all that follows the last sample delivered.
func (s *Subscriber) recover(st *stream) {
	parameters := s.limits()
	if st.started {
		parameters = fmt.Sprintf(";_sn=%d..", st.last+1)
	}
	st.asking, st.again = st.asking+1, false
	go s.ask(st.cachesOf(s.keyExpr), parameters, st)
}

func (s *Subscriber) limits() (parameters string) {
	if s.cfg.MaxSamples > 0 {
		parameters += fmt.Sprintf(";_max=%d", s.cfg.MaxSamples)
	}
	if s.cfg.MaxAge > 0 {
		parameters += fmt.Sprintf(";_time=[now(-%fs)..]", s.cfg.MaxAge.Seconds())
	}
	return parameters
}

// ask runs a query that st, or with a nil st the whole subscriber, has counted.
// One that fails leaves a gap, which is reported as a miss.
func (s *Subscriber) ask(key, parameters string, st *stream) {
	for reply, err := range s.session.Get(s.ctx, key+"?_anyke"+parameters, askOptions(cmp.Or(s.cfg.Timeout, defaultTimeout))...) {
		if err == nil && keyexpr.Intersects(s.keyExpr, reply.Key) {
			s.take(&reply.Sample, false)
		} else if err != nil && s.cfg.OnError != nil && s.ctx.Err() == nil {
			s.mu.Lock()
			s.cfg.OnError(err)
			s.mu.Unlock()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if st != nil {
		st.asking--
		s.settle(st)
		return
	}
	s.asking--
	for _, st := range s.streams {
		s.settle(st)
	}
}

func (s *Subscriber) heartbeat(beat *netcore.Sample) {
	o, last, ok := parseHeartbeat(beat)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.stream(o); st.asking == 0 && s.asking == 0 && (!st.started || after(last, st.last)) {
		s.recover(st)
	}
}

func (s *Subscriber) token(token *netcore.Sample) {
	_, o, _ := parseKey(token.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	var st *stream
	if !o.id.IsZero() {
		st = s.stream(o)
		st.alive = token.Kind == netcore.Put
	}
	switch {
	case token.Kind != netcore.Put:
		return
	case st == nil: // a cache of many publishers
		s.asking++
	default:
		st.asking++
	}
	go s.ask(token.Key, s.limits(), st)
}

// tend polls the publishers, and forgets those that are long gone.
func (s *Subscriber) tend(closed <-chan struct{}) {
	defer s.cancel()
	polls := s.cfg.Recover && s.cfg.Poll > 0
	ticks := time.NewTicker(retention)
	defer ticks.Stop()
	if polls {
		ticks.Reset(s.cfg.Poll)
	}
	for {
		select {
		case <-closed:
			return
		case <-ticks.C:
		}
		s.mu.Lock()
		maps.DeleteFunc(s.streams, func(_ origin, st *stream) bool {
			return !st.alive && st.asking == 0 && len(st.held) == 0 && time.Since(st.seen) > retention
		})
		for _, st := range s.streams {
			if polls && st.numbered && st.started && st.asking == 0 {
				s.recover(st)
			}
		}
		s.mu.Unlock()
	}
}
