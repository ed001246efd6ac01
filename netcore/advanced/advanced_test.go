package advanced

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
)

// scene is a publisher's node and a subscriber's, whose link can be cut.
type scene struct {
	*testing.T
	links          *link.Memory
	source, target *netcore.Session

	mu    sync.Mutex
	lines []string
}

func play(t *testing.T, run func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, links: link.NewMemory()}
		cfg := netcore.DefaultConfig(netcore.Router)
		cfg.Transport.Link.Memory, cfg.Listen, cfg.Timestamping = s.links, []string{"mem/a"}, false
		s.source = must.Get(netcore.Open(t.Context(), cfg))
		defer s.source.Close()
		cfg.Listen, cfg.Connect = nil, cfg.Listen
		s.target = must.Get(netcore.Open(t.Context(), cfg))
		defer s.target.Close()
		synctest.Wait()
		run(s)
	})
}

func (s *scene) note(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line)
}

func (s *scene) Recovered(sample *netcore.Sample) { s.note(string(sample.Payload)) }

func (s *scene) Lost(m Miss) { s.note(fmt.Sprintf("missed %d from %d", m.Count, m.Source.Sequence)) }

func (s *scene) Newest(string) (netcore.Source, hlc.Timestamp) {
	return netcore.Source{}, hlc.Timestamp{}
}

func (s *scene) subscribe(cfg SubscriberConfig) {
	cfg.OnMiss = s.Lost
	must.Get(NewSubscriber(s.target, "k/*", s.Recovered, cfg))
	synctest.Wait()
}

func (s *scene) publisher(cfg PublisherConfig) (put func(values ...string)) {
	p := must.Get(NewPublisher(s.source, "k/1", cfg))
	return func(values ...string) {
		for _, value := range values {
			_ = p.Put([]byte(value))
		}
		synctest.Wait()
	}
}

// apart runs while the link is down, and returns once it is up again.
func (s *scene) apart(run func()) {
	s.links.Cut("a")
	synctest.Wait()
	if len(s.target.Node().Neighbours()) > 0 { // a link that had lasted is redialed at once
		s.links.Cut("a")
		synctest.Wait()
	}
	run()
	time.Sleep(5 * time.Second)
}

func (s *scene) expect(want ...string) {
	s.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.lines, want) {
		s.Errorf("got %q, want %q", s.lines, want)
	}
	s.lines = nil
}

func TestHistory(t *testing.T) {
	play(t, func(s *scene) {
		put := s.publisher(PublisherConfig{Cache: 4, Detectable: true})
		put("0", "1", "2")
		time.Sleep(time.Minute)
		put("3", "4")
		s.subscribe(SubscriberConfig{History: true, LatePublishers: true})
		s.expect("1", "2", "3", "4")
		s.subscribe(SubscriberConfig{History: true, MaxSamples: 3})
		s.expect("2", "3", "4")
		s.subscribe(SubscriberConfig{History: true, MaxAge: time.Second})
		s.expect("3", "4")
	})
}

func TestLatePublisher(t *testing.T) {
	play(t, func(s *scene) {
		s.subscribe(SubscriberConfig{LatePublishers: true})
		s.apart(func() { s.publisher(PublisherConfig{Cache: 4, Detectable: true})("0", "1") })
		s.expect("0", "1")
	})
}

func TestGaps(t *testing.T) {
	for name, c := range map[string]struct {
		publisher         PublisherConfig
		subscriber        SubscriberConfig
		healed, afterNext []string
	}{
		"reported":         {PublisherConfig{Cache: 9}, SubscriberConfig{}, nil, []string{"missed 3 from 1", "4"}},
		"recovered":        {PublisherConfig{Cache: 9}, SubscriberConfig{Recover: true}, nil, []string{"1", "2", "3", "4"}},
		"beyond the cache": {PublisherConfig{Cache: 2}, SubscriberConfig{Recover: true}, nil, []string{"missed 2 from 1", "3", "4"}},
		"by heartbeat":     {PublisherConfig{Cache: 9, Heartbeat: time.Second}, SubscriberConfig{Recover: true}, []string{"1", "2", "3"}, []string{"4"}},
		"by polling":       {PublisherConfig{Cache: 9}, SubscriberConfig{Recover: true, Poll: time.Second}, []string{"1", "2", "3"}, []string{"4"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				s.subscribe(c.subscriber)
				put := s.publisher(c.publisher)
				put("0")
				s.expect("0")
				s.apart(func() { put("1", "2", "3") })
				s.expect(c.healed...)
				put("4")
				s.expect(c.afterNext...)
			})
		})
	}
}

func (s *scene) recoverer(store Store) {
	r := must.Get(NewRecoverer(s.target, "k/**", store))
	must.Get(s.target.Subscribe("k/**", func(sample *netcore.Sample) { r.Observe(sample.Key, sample.Source, sample.Timestamp) }))
	s.Cleanup(func() { _ = r.Close() })
	synctest.Wait()
}

func TestRecovererFetchesOnlyWhatWasMissed(t *testing.T) {
	play(t, func(s *scene) {
		put := s.publisher(PublisherConfig{Cache: 3, Heartbeat: time.Second})
		put("0", "1")
		s.recoverer(s)
		put("2")
		s.expect("0", "1")
		s.apart(func() { put("3", "4", "5", "6") })
		s.expect("4", "5", "6", "missed 1 from 3")
		asked := s.source.Node().Stats().Queries
		put("7")
		time.Sleep(time.Minute)
		if s.expect(); s.source.Node().Stats().Queries != asked {
			s.Error("it asks though nothing is missing")
		}
	})
}

type stampStore struct{ *scene }

func (s stampStore) Recovered(sample *netcore.Sample) { s.note(sample.Timestamp.String()) }

func TestUnstampedCopyIsPlacedAfterTheLastLiveSample(t *testing.T) {
	play(t, func(s *scene) {
		source := s.source.NewSource()
		numbered := func(n uint32) *netcore.Sample {
			source.Sequence = n
			return &netcore.Sample{Key: "k/1", Source: source}
		}
		cache := []*netcore.Sample{numbered(0), numbered(1), numbered(2), numbered(3), numbered(4)}
		must.Get(s.source.Queryable(ownKey("k/1", "pub", source, ""), func(q *netcore.Query) {
			time.Sleep(time.Millisecond) // until the live samples have arrived
			for _, sample := range cache {
				_ = q.Reply(sample)
			}
		}))
		s.recoverer(stampStore{s})
		for _, n := range []uint32{1, 4} {
			live := numbered(n)
			live.Timestamp = hlc.Timestamp{Time: hlc.Time(n * 100), ID: hlc.ID{7}}
			_ = s.source.Publish(live)
		}
		time.Sleep(time.Second)
		s.expect("101/7", "102/7")
	})
}

func TestNumbersWrap(t *testing.T) {
	var got []uint32
	st := stream{origin: origin{numbered: true}, backlog: new(backlog), missed: func(uint32) { t.Error("a miss") }}
	st.deliver = func(s *netcore.Sample) { got = append(got, s.Source.Sequence) }
	for _, n := range []uint32{0, 1<<32 - 1, 1, 0} {
		st.hold(&netcore.Sample{Source: netcore.Source{Sequence: n}})
	}
	if st.flush(); !slices.Equal(got, []uint32{1<<32 - 1, 0, 1}) {
		t.Errorf("got %v", got)
	}
}

// waitingSubscriber holds every sample, as one does while its history is on its way.
func waitingSubscriber(t *testing.T) (s *Subscriber, receive func(entity, number uint32, size int), delivered *int) {
	delivered = new(int)
	s = &Subscriber{ctx: t.Context(), streams: map[origin]*stream{}, asking: 1, handler: func(*netcore.Sample) { *delivered++ }}
	return s, func(entity, number uint32, size int) {
		s.receive(&netcore.Sample{Payload: make([]byte, size), Source: netcore.Source{ID: hlc.ID{1}, Entity: entity, Sequence: 2 * number}})
	}, delivered
}

func TestWhatASubscriberHoldsIsBounded(t *testing.T) {
	for name, limit := range map[string]struct {
		fits, size int
		entity     func(i uint32) uint32
	}{
		"samples of one publisher": {maxHeld, 0, func(uint32) uint32 { return 0 }},
		"bytes of all publishers":  {63, 1 << 20, func(i uint32) uint32 { return i % 8 }},
		"publishers":               {maxStreams, 0, func(i uint32) uint32 { return i }},
	} {
		s, receive, delivered := waitingSubscriber(t)
		for i := range uint32(limit.fits) {
			receive(limit.entity(i), i, limit.size)
		}
		before := *delivered
		receive(limit.entity(uint32(limit.fits)), uint32(limit.fits), limit.size)
		if before != 0 || *delivered != 1 || s.backlog.bytes > maxHeldBytes || len(s.streams) > maxStreams {
			t.Errorf("%s: %d stopped waiting within the limit, and %d past it", name, before, *delivered)
		}
	}
}

func TestWhatARecovererFollowsIsBounded(t *testing.T) {
	play(t, func(s *scene) {
		r := must.Get(NewRecoverer(s.target, "k/*", s))
		must.Pass(t, r.Close()) // so that it asks nobody
		observe := func(entity, number int) {
			r.Observe("k/1", netcore.Source{ID: hlc.ID{1}, Entity: uint32(entity), Sequence: uint32(number)}, hlc.Timestamp{})
		}
		for gaps := range maxGaps + 2 {
			if observe(0, 2*gaps); len(r.tracks[origin{hlc.ID{1}, 0, true}].gaps) != min(gaps, maxGaps) {
				t.Fatalf("wrong after %d gaps", gaps)
			}
		}
		for i := range maxTracks + 1 {
			if observe(i, 0); len(r.tracks) != min(i+1, maxTracks) {
				t.Fatalf("%d of %d publishers are followed", len(r.tracks), i+1)
			}
		}
	})
}

func TestAHistoryThatFailsIsReported(t *testing.T) {
	play(t, func(s *scene) {
		must.Get(s.source.Queryable("k/1/@adv/**", func(q *netcore.Query) { _ = q.ReplyError([]byte("volume down"), netcore.Encoding{}) }))
		synctest.Wait()
		s.subscribe(SubscriberConfig{History: true, OnError: func(err error) { s.note(err.Error()) }})
		s.expect("volume down")
	})
}

func TestOnePublishersBacklogCostsNoOtherItsHistory(t *testing.T) {
	s, receive, _ := waitingSubscriber(t)
	var quiet []uint32
	s.handler = func(sample *netcore.Sample) {
		if sample.Source.Entity == 1 {
			quiet = append(quiet, sample.Source.Sequence)
		}
	}
	for i := range uint32(70) {
		receive(0, i, 1<<20)
	}
	receive(1, 1, 1<<20) // live, and ahead of its history
	receive(1, 0, 1<<20)
	s.streams[origin{hlc.ID{1}, 1, true}].flush()
	if !slices.Equal(quiet, []uint32{0, 2}) {
		t.Errorf("the other publisher's samples are %v", quiet)
	}
}
