package transport

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/wire"
)

func TestEveryMessageArrivesInTheOrderOfItsClass(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"defaults":                func(*Config) {},
		"no QoS":                  func(c *Config) { c.QoS = false },
		"tiny batches that wrap":  func(c *Config) { c.BatchSize, c.Resolution = 64, 0x08 },
		"compressed":              func(c *Config) { c.Compression = true },
		"compressed tiny batches": func(c *Config) { c.Compression, c.BatchSize = true, 100 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, router, up := newNetwork(t).pair(change)
				const senders, each = 4, 300
				sent := make([][]wire.Message, senders)
				var wg sync.WaitGroup
				for s := range senders {
					wg.Go(func() {
						rng := rand.New(rand.NewPCG(uint64(s), 1))
						flusher := []*Flusher{nil, {}}[s%2]
						defer flusher.Flush()
						for i := range each {
							qos := wire.QoS(0).WithPriority(wire.Priority(4+rng.IntN(2))).With(wire.BestEffort, rng.IntN(4) == 0)
							push := numbered(i, rng.IntN(1<<rng.IntN(19)), qos)
							push.NodeID = uint16(s)
							var m wire.Message = push
							switch rng.IntN(8) {
							case 0: // its payload is not at its end
								query := wire.Query{HasPayload: true, Payload: push.Sample.Payload, Attachment: []byte("after")}
								m = &wire.Request{NodeID: push.NodeID, QoS: qos, Key: push.Key, Query: query}
							case 1: // it may not wait for another sender's fragments
								m = &wire.Declare{NodeID: push.NodeID, QoS: qos, Kind: wire.DeclareToken, Key: push.Key}
							}
							if err := up.Send(m, flusher); err != nil {
								t.Error(err)
							}
							sent[s] = append(sent[s], m)
						}
					})
				}
				wg.Wait()
				must.Pass(t, client.Close())

				type stream struct {
					sender uint16
					qos    wire.QoS
				}
				streamOf := func(m wire.Message) (s stream) {
					s.qos, _ = wire.Inspect(m)
					switch m := m.(type) {
					case *wire.Push:
						s.sender = m.NodeID
					case *wire.Request:
						s.sender = m.NodeID
					case *wire.Declare:
						s.sender = m.NodeID
					}
					return s
				}
				got := map[stream][]wire.Message{}
				for _, m := range router.received() {
					got[streamOf(m)] = append(got[streamOf(m)], m)
				}
				for _, messages := range sent {
					for i, want := range messages {
						s := streamOf(want)
						if len(got[s]) == 0 || !same(got[s][0], want) {
							t.Fatalf("message %d of %v is missing, changed or late", i, s)
						}
						got[s] = got[s][1:]
					}
				}
				if in, out := router.Stats(), client.Stats(); in.ReceivedMessages != senders*each || out.SentMessages != senders*each || out.Dropped != (Drops{}) {
					t.Errorf("received %+v, sent %+v", in, out)
				}
			})
		})
	}
}

func TestLowLatencyHasNoRoomForLargeMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, router, up := newNetwork(t).pair(func(c *Config) { c.QoS, c.LowLatency = false, true })
		if err := up.Send(numbered(0, 70_000, 0), nil); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		must.Pass(t, up.Send(numbered(1, 60_000, 0), nil))
		if got := router.received(); len(got) != 1 || !same(got[0], numbered(1, 60_000, 0)) {
			t.Errorf("got %d messages", len(got))
		}
	})
}

func TestHigherPrioritiesOvertake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, router, up := newNetwork(t).pair()
		router.received() // the writer has had its first look
		var f Flusher
		must.Pass(t, up.Send(numbered(0, 8, wire.QoS(0).WithPriority(wire.Background)), &f))
		must.Pass(t, up.Send(numbered(1, 8, wire.QoS(0).WithPriority(wire.RealTime)), &f))
		if got := router.received(); len(got) != 0 {
			t.Fatal("messages left before the flush")
		}
		f.Flush()
		if got := router.received(); len(got) != 2 || got[0].(*wire.Push).Key.Suffix != "k/1" {
			t.Errorf("got %v", got)
		}
	})
}

func TestALargeMessageIsHeldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, router, up := newNetwork(t).pair()
		const size = 64 << 20
		m, arrived := numbered(0, size, 0), make(chan int)
		router.handle(func(m wire.Message, _ *Flusher) { arrived <- len(m.(*wire.Push).Sample.Payload) })
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must.Pass(t, up.Send(m, nil))
		got := <-arrived
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; got != size || allocated > 2*size {
			t.Errorf("%d bytes arrived, and both ends allocated %d", got, allocated)
		}
	})
}

func TestRequestAndReplyAllocateNothing(t *testing.T) {
	client, router, up := newNetwork(t).pair()
	payload, replied := make([]byte, 128), make(chan struct{}, 1)
	router.handle(func(m wire.Message, f *Flusher) {
		id, down := m.(*wire.Request).ID, router.Transport(client.identity.ID)
		_ = down.Send(&wire.Response{ID: id, Sample: wire.Sample{Payload: payload}}, f)
		_ = down.Send(&wire.ResponseFinal{ID: id}, f)
	})
	client.handle(func(m wire.Message, _ *Flusher) {
		if _, final := m.(*wire.ResponseFinal); final {
			replied <- struct{}{}
		}
	})
	allocations := testing.AllocsPerRun(2000, func() {
		must.Pass(t, up.Send(&wire.Request{ID: 1, Key: wire.Key{Suffix: "a/b"}}, nil))
		<-replied
	})
	// Under the race detector, pools drop a quarter of what they are given.
	if allocations > map[bool]float64{true: 1}[raceDetector] {
		t.Errorf("%v allocations for each round trip", allocations)
	}
}
