package spooltest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/backends/storetest"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// Run checks a remote. Each test gets a place of its own.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	t.Run("contract", func(t *testing.T) {
		storetest.Run(t, storetest.Volume{Durable: true, New: func(t *testing.T) func() (backends.Store, error) {
			place, options := newPlace(t), spool.Options{Storage: Storage(true), Dir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
			options.KeyExpr, options.StripPrefix = "**", ""
			return func() (backends.Store, error) { return spool.Open(t.Context(), place.Remote(options.Storage), options) }
		}})
	})
	for name, test := range map[string]func(*testing.T, Place){
		"a script gives the local volumes' latest answers":  func(t *testing.T, p Place) { testScript(t, p, false) },
		"a script gives the local volumes' history answers": func(t *testing.T, p Place) { testScript(t, p, true) },
		"odd keys and bytes survive a rebuild":              testOddKeys,
		"a view keeps what a later upload replaces":         testView,
		"purged and expired values leave the place":         testRemoval,
		"a place has one owner":                             testOwner,
		"of nodes that race for a lease, one wins":          testRace,
		"a slow clock does not forfeit the lease":           testSlowClock,
		"an upload that outlasts the lease is kept":         testLateUpload,
		"a scan fetches what it wants, in pages":            testFetches,
		"a scan fetches history for several keys":           testGuesses,
		"other settings are refused":                        testSettings,
		"a read-only store shares the place":                testReadOnly,
		"an outage loses nothing":                           testOutage,
		"a spool outlives a takeover":                       testTakeover,
		"destroying leaves an empty place":                  testDestroy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPlace(t))
		})
	}
}

func testOddKeys(t *testing.T, place Place) {
	n := Start(t, place, Storage(false))
	var events []backends.Event
	for _, rest := range []string{
		"..", "../../x", ".", "a", "a/b", "A", "A/B", "a\x00", `a"; DROP DATABASE x; --`, `a\`, "a b,c=d", "é", "e\u0301", "a\nb", "a+b%2F",
		".varve/lease.json", "_x", "xl.meta", "a/xl.meta", "CON", "x.", strings.Repeat("y", 5000),
	} {
		events = append(events, Put(1, "s/"+rest, Large(rest)+"\xff\n\"\\"))
	}
	n.Write(events...)
	n.Rebuild()
	n.Follow()
	for _, want := range events {
		got, err := n.Get(want.Key, backends.Values, new(backends.Scratch))
		if err != nil || got == nil || string(got.Payload) != string(want.Payload) || got.Timestamp != want.Timestamp {
			t.Errorf("%.40q came back as %.80v, %v", want.Key, got, err)
		}
	}
}

func testView(t *testing.T, place Place) {
	n := Start(t, place, Storage(true))
	n.Write(Put(1, "s/k", Large("old")))
	n.Drain()
	view, err := n.Store.View()
	must.Pass(t, err)
	n.Write(Remove(backends.Purge, 2, "s/k"), Put(3, "s/k", Large("new")))
	drained := make(chan error, 1)
	go func() { drained <- n.Store.Drain(t.Context()) }()
	select {
	case <-drained:
		t.Fatal("the upload did not wait for the view")
	case <-time.After(300 * time.Millisecond):
	}
	records, err := view.Records(backends.Values)
	must.Pass(t, err)
	if e := records.Find("s/k"); e == nil || string(e.Payload) != Large("old") {
		t.Errorf("the view shows %.80v", e)
	}
	must.Pass(t, errors.Join(records.Close(), view.Close()))
	must.Pass(t, <-drained)
}

func testRemoval(t *testing.T, place Place) {
	n := NewNode(t, place, Storage(true))
	n.Settings.MaxAge = time.Minute
	must.Pass(t, n.Open())
	for i, events := range [][]backends.Event{
		{Put(1, "s/p", "purged-1"), Put(1, "s/r", "expired-1"), Put(1, "s/q", "quiet-value")},
		{Put(2, "s/p", "purged-2"), Put(2, "s/r", "baseline-value")},
		{Put(100, "s/r", "recent-value"), Put(100, "s/p", Large("purged-3"))},
	} {
		n.Write(events...)
		if n.Drain(); !strings.Contains(place.Dump(), string(events[0].Payload)) {
			t.Fatalf("batch %d is not in the place", i)
		}
	}
	n.Write(Remove(backends.Purge, 101, "s/p"))
	n.Maintain(Epoch + 120*hlc.Second)
	n.Rebuild()
	testkit.Eventually(t, func() error {
		if dump := place.Dump(); strings.Contains(dump, "purged-") || strings.Contains(dump, "expired-") {
			return fmt.Errorf("the place still holds %q", dump)
		}
		return nil
	})
	n.Expect("s/**?_at=now(90s)", "[s/q=quiet-value s/r=baseline-value]")
}

func testOwner(t *testing.T, place Place) {
	first, second := NewNode(t, place, Storage(false)), NewNode(t, place, Storage(false))
	first.Options.LeaseTime = 6 * time.Second
	must.Pass(t, first.Open())
	first.Write(Put(1, "s/k", "first"))
	if err := second.Open(); !errors.Is(err, spool.ErrOwned) {
		t.Fatalf("a second owner got %v", err)
	}
	first.Close()
	must.Pass(t, second.Open())
	second.Write(Put(2, "s/other", "second"))
	second.Close()
	must.Pass(t, first.Open())
	first.Expect("s/**", "[s/k=first s/other=second]")
}

func testSettings(t *testing.T, place Place) {
	n := Start(t, place, Storage(true))
	n.Write(Put(1, "s/k", "v"))
	n.Close()
	renamed := Storage(true)
	renamed.StripPrefix = ""
	for text, storage := range map[string]spool.Storage{"strip_prefix": renamed, "history": Storage(false)} {
		for _, dir := range []string{n.Options.Dir, t.TempDir()} {
			other := NewNode(t, place, storage)
			if other.Options.Dir = dir; !strings.Contains(fmt.Sprint(other.Open()), text) {
				t.Errorf("a change of %s was not refused", text)
			}
		}
	}
	remote := place.Remote(Storage(true))
	_, version, err := remote.ReadLease(t.Context())
	must.Pass(t, errors.Join(err, remote.WriteLease(t.Context(), []byte(`{"format":2}`), version)))
	remote.Close()
	if err := n.Open(); !strings.Contains(fmt.Sprint(err), "newer varve") {
		t.Errorf("a newer format gave %v", err)
	}
}

func testReadOnly(t *testing.T, place Place) {
	owner := Start(t, place, Storage(true))
	owner.Write(Put(1, "s/k", "1"), Put(2, "s/k", Large("2")))
	owner.Drain()
	storage := Storage(true)
	storage.ReadOnly = true
	reader := Start(t, place, storage)
	reader.Expect("s/k?_time=[..]", owner.List("s/k?_time=[..]"))
	reader.Close()
	owner.Write(Put(3, "s/k", "3"))
	owner.Drain()
	must.Pass(t, reader.Open())
	reader.Expect("s/k", "[s/k=3]")
}

func testOutage(t *testing.T, place Place) {
	if place.Cut == nil {
		t.Skip("a folder has no service")
	}
	n := Start(t, place, Storage(true))
	n.Write(Put(1, "s/k", "1"), Put(1, "s/quiet", "1"))
	n.Drain()
	place.Cut()
	n.Write(Put(2, "s/k", "2"), Put(0, "s/k", "0"))
	for _, key := range []string{"s/a", "s/b"} {
		n.Write(Put(3, key, "3"), Put(4, key, "4"))
	}
	n.Expect("s/*?_time=[now(3s)..]", "[s/a=3 s/a=4 s/b=3 s/b=4]") // all in the spool
	n.Close()
	must.Pass(t, n.Open())
	n.Expect("s/k", "[s/k=2]")
	if _, err := Ask(n.Ledger, "s/k?_time=[..]"); !errors.Is(err, backends.ErrUnavailable) {
		t.Errorf("history that cannot be reached gave %v", err)
	}
	if status := n.Store.Status(); status.PendingEvents == 0 || status.LagSeconds <= 0 || status.Error == "" {
		t.Errorf("the status is %+v", status)
	}
	if err := NewNode(t, place, Storage(true)).Open(); !errors.Is(err, backends.ErrUnavailable) {
		t.Errorf("an empty disk gave %v", err)
	}
	place.Heal()
	testkit.EventuallyEqual(t, 0, func() uint64 { return n.Store.Status().PendingEvents })
	n.Rebuild()
	n.Expect("s/k?_time=[..]", "[s/k=0 s/k=1 s/k=2]")
}

func testTakeover(t *testing.T, place Place) {
	if place.Cut == nil {
		t.Skip("a folder has no service")
	}
	first, second := NewNode(t, place, Storage(false)), NewNode(t, place, Storage(false))
	first.Options.LeaseTime = time.Second
	must.Pass(t, first.Open())
	place.Cut()
	first.Write(Put(1, "s/a", "spooled"), Put(1, "s/b", "loses"))
	first.Close()
	place.Heal()
	must.Pass(t, second.Open())
	second.Write(Remove(backends.Delete, 2, "s/b"), Put(2, "s/c", "second"))
	second.Close()
	must.Pass(t, first.Open())
	first.Follow()
	first.Expect("s/**", "[s/a=spooled s/c=second]")
}

func testDestroy(t *testing.T, place Place) {
	n := Start(t, place, Storage(true))
	n.Write(Put(1, "s/k", "v"))
	n.Drain()
	n.Store.DestroyOnClose()
	n.Close()
	must.Pass(t, n.Open())
	n.Expect("s/**?_time=[..]", "[]")
}

// counting counts the fetches of a remote, and the values that they ask for.
type counting struct {
	spool.Remote
	calls, values *atomic.Int32
}

func (c counting) FetchRecords(ctx context.Context, catalog *spool.Catalog, heads []*spool.Head) error {
	c.calls.Add(1)
	c.values.Add(int32(len(heads)))
	return c.Remote.FetchRecords(ctx, catalog, heads)
}

func (c counting) FetchHistory(ctx context.Context, catalog *spool.Catalog, heads []*spool.Head) error {
	c.calls.Add(1)
	c.values.Add(int32(len(heads)))
	return c.Remote.FetchHistory(ctx, catalog, heads)
}

func testFetches(t *testing.T, place Place) {
	var calls, values atomic.Int32
	n := Start(t, Place{Remote: func(s spool.Storage) spool.Remote { return counting{place.Remote(s), &calls, &values} }}, Storage(true))
	var events []backends.Event
	for i := range 20 {
		prefix := fmt.Sprintf("s/%02d/", i)
		events = append(events, Put(1, prefix+"a", Large(prefix+"a")), Put(1, prefix+"b", Large(prefix+"b")), Put(1, prefix+"small", prefix+"small"))
	}
	n.Write(events...)
	n.Rebuild()
	n.Write(Put(2, "s/07/a", Large("s/07/a"))) // may still be in the spool
	for _, step := range []struct {
		selector               string
		replies, calls, values int
	}{{"s/**/small?_last=1", 20, 0, 0}, {"s/*/b", 20, 3, 20}, {"s/**", 60, 4, 40}, {"s/**?_limit=1", 1, 1, 3}} {
		replies := must.Get(Ask(n.Ledger, step.selector))
		for _, e := range replies {
			if strings.TrimSpace(string(e.Payload)) != e.Key || e.Withheld != 0 {
				t.Errorf("%s gave %.60v", step.selector, e)
			}
		}
		if calls, values := int(calls.Swap(0)), int(values.Swap(0)); len(replies) != step.replies || calls > step.calls || values > step.values {
			t.Errorf("%d replies took %d fetches of %d values, want %+v", len(replies), calls, values, step)
		}
	}
}

func testGuesses(t *testing.T, place Place) {
	var calls, values atomic.Int32
	n := Start(t, Place{Remote: func(s spool.Storage) spool.Remote { return counting{place.Remote(s), &calls, &values} }}, Storage(true))
	const keys = 40
	var events []backends.Event
	for i := range 10 * keys { // the keys take turns, a second each
		events = append(events, Put(i, fmt.Sprintf("s/%02d", i%keys), fmt.Sprint(i)))
	}
	n.Write(events...)
	n.Drain()
	for selector, each := range map[string]int{"_at=now(199s)": 1, "_last=3": 3, "_time=[now(80s)..now(239s)]": 4, "_time=[..]": 10} {
		replies := must.Get(Ask(n.Ledger, "s/*?"+selector))
		for _, e := range replies {
			if want := fmt.Sprint(uint64((e.Timestamp.Time - Epoch) / hlc.Second)); string(e.Payload) != want {
				t.Errorf("%s gave %s=%s, want %s", selector, e.Key, e.Payload, want)
			}
		}
		if calls, values := calls.Swap(0), int(values.Swap(0)); len(replies) != each*keys || calls > 6 || values > 2*each*keys {
			t.Errorf("%s: %d replies took %d fetches of %d values", selector, len(replies), calls, values)
		}
	}
}
