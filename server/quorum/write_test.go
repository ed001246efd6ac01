package quorum_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

// listen records the samples that a node's subscriber gets.
func listen(n *node) (heard func() []netcore.Sample) {
	var mu sync.Mutex
	var samples []netcore.Sample
	must.Get(n.Session().Subscribe("r/**", func(s *netcore.Sample) {
		mu.Lock()
		defer mu.Unlock()
		samples = append(samples, *s.Clone())
	}))
	return func() []netcore.Sample {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(samples)
	}
}

func TestWriteIsStoredWholeAndPublishedOnce(t *testing.T) {
	hub, s := startGroup(t, 3, true)
	heard := listen(hub)
	e := backends.Event{Key: "r/k", Value: backends.Value{
		Payload: []byte{0, 255}, Encoding: backends.Encoding{ID: 5, Schema: "s"}, Attachment: []byte{},
		Source: backends.Source{ID: hlc.ID{7}, Entity: 8, Sequence: 9},
	}}
	ack := must.Get(client.New(hub.attach(), testkit.Patience).Write(t.Context(), &e, 3))
	e.Timestamp = ack.Timestamp
	for _, replica := range s {
		if got := must.Get(replica.Ledger().Get("r/k", backends.Values, new(backends.Scratch))); got == nil || !reflect.DeepEqual(*got, e) {
			t.Errorf("stored %+v, want %+v", got, e)
		}
		replica.expectOwn("r/k?_time=[..]", "r/k=\x00\xff")
	}
	if samples := heard(); ack.Acks != 3 || len(samples) != 1 || !reflect.DeepEqual(storage.EventOf(&samples[0]), e) {
		t.Errorf("acknowledged %+v, published %+v", ack, samples)
	}
}

func TestAcknowledgementWaitsForTheDisks(t *testing.T) {
	for _, acks := range []int{client.Here, 1, 2} {
		_, s := startGroup(t, 2, false)
		release := stall(t, &s[max(acks-1, 0)].disk.syncs)
		done := make(chan error, 1)
		s[0].client.WriteFunc(t.Context(), &backends.Event{Key: "r/k"}, acks, func(_ client.Ack, err error) { done <- err })
		for _, replica := range s {
			testkit.EventuallyEqual(t, 1, func() int { return len(replica.own("r/k")) })
		}
		select {
		case err := <-done:
			t.Fatalf("acks %d: answered before the sync, with error %v", acks, err)
		case <-time.After(300 * time.Millisecond):
		}
		release()
		must.Pass(t, <-done)
	}
}

func TestOneAcknowledgementNeedsNoOtherNode(t *testing.T) {
	_, s := startGroup(t, 2, false)
	stall(t, &s[1].disk.reads)
	stall(t, &s[1].disk.syncs)
	must.Get(s[0].client.Put(t.Context(), "r/k", []byte("v"), 1))
	s[0].expectOwn("r/k", "r/k=v")
}

func TestHereSucceedsWithoutAStorage(t *testing.T) {
	n := startNode(t)
	heard := listen(n)
	if ack := must.Get(n.client.Put(t.Context(), "r/k", nil, client.Here)); ack.Acks != 0 || len(heard()) != 1 {
		t.Errorf("acknowledged %+v, published %v", ack, heard())
	}
}

func TestWriteReachesEveryMatchingStorage(t *testing.T) {
	hub, s := startGroup(t, 3, false)
	narrow := startNode(t, hub).store(storage.Config{KeyExpr: "r/a/*", Complete: true})
	testkit.Eventually(t, func() error {
		value := fmt.Sprint(time.Now().UnixNano())
		must.Get(hub.client.Put(t.Context(), "r/a/k", []byte(value), 2))
		if len(narrow.own("r/a/k")) == 0 {
			return errors.New("the new storage has nothing")
		}
		return nil
	})
	must.Get(hub.client.Put(t.Context(), "r/a/k", []byte("v"), 2))
	for _, replica := range append(s, narrow) {
		testkit.EventuallyEqual(t, []string{"r/a/k=v"}, func() []string { return replica.own("r/a/k") })
	}
}

func TestPurgeStaysAPurgeEverywhere(t *testing.T) {
	for _, key := range []string{"r/k", "r/*"} {
		hub, s := startGroup(t, 3, true)
		must.Get(hub.client.Put(t.Context(), "r/k", []byte("secret"), 3))
		heard := listen(s[0].node)
		must.Get(s[0].client.Purge(t.Context(), key, 1))
		for _, replica := range s {
			testkit.EventuallyEqual(t, []string{}, func() []string { return replica.own("r/k?_time=[..]") })
		}
		if last := heard()[len(heard())-1]; last.Kind != netcore.Delete || last.Key != key {
			t.Errorf("subscribers saw %+v", last)
		}
	}
}

func TestLaterWriteWinsWhateverTheClocks(t *testing.T) {
	hub, s := startGroup(t, 3, true)
	fast := s[0].node
	fast.skew.Store(int64(time.Hour))
	ctx := t.Context()

	must.Get(fast.client.Put(ctx, "r/a", []byte("1"), 2))
	must.Get(hub.client.Put(ctx, "r/a", []byte("2"), 2))
	hub.expect("r/a?_complete=2;_time=[..]", "r/a=1", "r/a=2")

	must.Get(fast.client.Delete(ctx, "r/b/**", 2))
	must.Get(hub.client.Put(ctx, "r/b/k", []byte("after"), 2))
	hub.expect("r/b/k?_complete=2", "r/b/k=after")

	must.Get(fast.client.Put(ctx, "r/c/k", []byte("before"), 2))
	must.Get(hub.client.Delete(ctx, "r/c/**", 2))
	hub.expect("r/c/k?_complete=2")

	if ahead := hub.Clock().Now().Time.Sub(hub.Clock().Physical()); ahead > time.Minute {
		t.Errorf("the fast clock has dragged another %v ahead", ahead)
	}
}

func TestPipelinedWritesKeepTheirOrder(t *testing.T) {
	hub, _ := startGroup(t, 3, true)
	c := client.New(hub.attach(), testkit.Patience)
	var pending sync.WaitGroup
	var want []string
	for i := range 2000 {
		pending.Add(1)
		c.WriteFunc(t.Context(), &backends.Event{Key: "r/k", Value: backends.Value{Payload: fmt.Append(nil, i)}}, 2, func(_ client.Ack, err error) {
			defer pending.Done()
			if err != nil {
				t.Error(err)
			}
		})
		want = append(want, fmt.Sprint("r/k=", i))
	}
	pending.Wait()
	hub.expect("r/k?_complete=2;_time=[..]", want...)
}

func TestLocalWritesWinAndKeepTheirOrder(t *testing.T) {
	_, s := startGroup(t, 1, false)
	ahead := put("r/future", "planted", 0)
	ahead.Timestamp.Time = s[0].Clock().Physical().Add(time.Hour)
	covering := backends.Event{Key: "r/under/*", Kind: backends.Delete, Timestamp: ahead.Timestamp}
	s[0].plant(ahead, covering)
	must.Get(s[0].client.Put(t.Context(), "r/future", []byte("v"), 1))
	must.Get(s[0].client.Put(t.Context(), "r/under/k", []byte("v"), 1))

	for range 50 {
		s[0].client.WriteFunc(t.Context(), &backends.Event{Key: "r/k", Kind: backends.Purge}, 1, func(client.Ack, error) {})
		must.Get(s[0].client.Put(t.Context(), "r/k", []byte("v"), 1))
		must.Get(s[0].client.Purge(t.Context(), "r/other", 1))
		s[0].expectOwn("r/**", "r/future=v", "r/k=v", "r/under/k=v")
	}
}

func TestRefusedEventFailsAlone(t *testing.T) {
	hub, s := startGroup(t, 2, false)
	s[1].disk.refuse.Store(new(func(e *backends.Event) error {
		if e.Key == "r/13" {
			return backends.ErrTooLarge
		}
		return nil
	}))
	errs := make([]error, 50)
	var pending sync.WaitGroup
	for i := range errs {
		pending.Go(func() { _, errs[i] = hub.client.Put(t.Context(), fmt.Sprint("r/", i), nil, 2) })
	}
	pending.Wait()
	expectError(t, errs[13], client.ErrTooLarge, "1 of 2")
	must.Pass(t, errors.Join(slices.Delete(errs, 13, 14)...))

	heard := listen(s[1].node)
	s[1].disk.refuse.Store(new(func(*backends.Event) error { return backends.ErrFull }))
	expectError(t, errorOf(s[1].client.Put(t.Context(), "r/full", nil, 1)), client.ErrFull, "full")
	if slices.ContainsFunc(heard(), func(s netcore.Sample) bool { return s.Key == "r/full" }) {
		t.Error("a write that was refused at once was published")
	}
}

func TestBatchSpansStorages(t *testing.T) {
	hub, _ := startGroup(t, 2, true)
	hub.store(storage.Config{KeyExpr: "other/**", Complete: true})
	c := client.New(hub.attach(), testkit.Patience)
	unstamped := backends.Event{Key: "r/k", Value: backends.Value{Payload: []byte("now")}}

	err := c.WriteBatch(t.Context(), []backends.Event{put("r/never", "v", 1), put("nowhere", "v", 1)}, 1)
	expectError(t, err, client.ErrUnavailable, "covers nowhere")

	must.Pass(t, c.WriteBatch(t.Context(), []backends.Event{put("r/k", "1", 1), put("other/k", "2", 2), unstamped, remove("r/k", backends.Delete, 3)}, 1))
	hub.expect("r/*?_complete=2;_time=[..];_deletes", "r/k=1", "r/k deleted", "r/k=now")
	hub.expect("other/*?_complete=1", "other/k=2")
}

func TestBatchStaysInItsClientsNamespace(t *testing.T) {
	_, s := startGroup(t, 1, false)
	cfg := configFor(netcore.Client, s[0].node)
	cfg.Namespace = "r/tenant"
	session := must.Get(netcore.Open(t.Context(), cfg))
	defer session.Close()
	must.Pass(t, client.New(session, testkit.Patience).WriteBatch(t.Context(), []backends.Event{put("a", "v", 1), put("r/b", "v", 1)}, 1))
	s[0].expectOwn("r/**", "r/tenant/a=v", "r/tenant/r/b=v")
}

func TestBadWritesAreRefused(t *testing.T) {
	n := startNode(t)
	s := n.store(storage.Config{KeyExpr: "r/**", Complete: true})
	n.store(storage.Config{KeyExpr: "fixed/**", ReadOnly: true})
	heard := listen(n)
	payload := netcore.WithPayload([]byte("v"))
	for _, c := range []struct {
		selector string
		options  []netcore.Option
		kind     error
		text     string
	}{
		{"elsewhere?_op=put", []netcore.Option{payload}, client.ErrUnavailable, "covers elsewhere"},
		{"fixed/k?_op=put", []netcore.Option{payload}, client.ErrDenied, "read-only"},
		{"r/k?_op=put", nil, client.ErrInvalid, "payload"},
		{"r/k?_op=post", []netcore.Option{payload}, client.ErrInvalid, "_op"},
		{"r/k?_op=put;_acks=two", []netcore.Option{payload}, client.ErrInvalid, "_acks"},
		{"r/k?_op=put;_acks=2", []netcore.Option{payload}, client.ErrUnavailable, "1 of 2"},
		{"r/k?_op=put;_batch", []netcore.Option{payload}, client.ErrInvalid, "list"},
		{"r/k?_op=put;_ts=" + time.Now().Add(time.Hour).Format(time.RFC3339), []netcore.Option{payload}, client.ErrInvalid, "ahead"},
		{"r/k?_complete=0", nil, client.ErrInvalid, "_complete"},
		{"@varve/quorum/" + s.Ledger().ReplicaID().String(), []netcore.Option{netcore.WithPayload([]byte{2, 0, 9})}, client.ErrInvalid, "malformed"},
	} {
		var errs []error
		for _, err := range n.session.Get(t.Context(), c.selector, c.options...) {
			errs = append(errs, err)
		}
		if len(errs) != 1 || errs[0] == nil {
			t.Fatalf("%s gave %v", c.selector, errs)
		}
		expectError(t, fault.Parse([]byte(errs[0].Error())), c.kind, c.text)
	}
	if s.expectOwn("r/**"); len(heard()) > 0 {
		t.Errorf("published %+v", heard())
	}
}

func TestRelayedWriteIsRefused(t *testing.T) {
	_, s := startGroup(t, 1, false)
	relay := must.Get(netcore.Open(t.Context(), configFor(netcore.Router, s[0].node)))
	defer relay.Close()
	testkit.Eventually(t, func() error {
		_, err := client.New(relay, testkit.Patience).Put(t.Context(), "r/k", nil, 1)
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "relayed") {
			return fmt.Errorf("got error %w", err)
		}
		return nil
	})
	s[0].expectOwn("r/**")
}
