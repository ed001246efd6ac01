package hlc

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func fixed(t time.Time) Options { return Options{Physical: func() time.Time { return t }} }

func TestNanosecondsSurviveConversion(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		nanos := rng.Int64N(4e18)
		if got := FromTime(time.Unix(0, nanos)).UnixNano(); got != nanos {
			t.Fatalf("%d came back as %d", nanos, got)
		}
	}
	if a, b := Time(0x6553f109fffffffb).UnixNano()/1e6, Time(0x6553f109fffffffc).UnixNano()/1e6; a != 1700000009999 || b != 1700000010000 {
		t.Errorf("rounding at a boundary gave %d and %d ms", a, b)
	}
	if Second.Add(-time.Hour) != 0 || (MaxTime-1).Add(time.Hour) != MaxTime {
		t.Error("Add does not saturate")
	}
}

func TestIDsPrintAsNumbersAndSortAsBytes(t *testing.T) {
	id, err := ParseID("201")
	if err != nil || id != (ID{1, 2}) || id.String() != "201" || id.Len() != 2 {
		t.Fatalf("got %v, %v", id, err)
	}
	if id.Compare(ID{2}) >= 0 {
		t.Error("201 must sort before 2")
	}
	for _, bad := range []string{"", "0", "01", "A1", "xy", strings.Repeat("f", 33)} {
		if _, err := ParseID(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestParseTimestamp(t *testing.T) {
	for text, want := range map[string]string{
		"7301444418232385536/a1b2":            "7301444418232385536/a1b2",
		"2023-11-14T22:13:23.500000000Z/a1b2": "7301444418232385536/a1b2",
		"2023-11-14 23:13:23.5+01:00":         "7301444418232385536/1",
		"2023-11-14t22:13:23.5z":              "7301444418232385536/1",
	} {
		if got, err := ParseTimestamp(text); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, bad := range []string{"", "12", "12/", "2023-11-14T22:13:23", "1969-12-31T00:00:00Z", "2200-01-01T00:00:00Z"} {
		if _, err := ParseTimestamp(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestConcurrentStampsAreDistinct(t *testing.T) {
	c := NewClock(ID{1}, fixed(noon))
	var seen sync.Map
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 2000 {
				if _, repeated := seen.LoadOrStore(c.Now(), true); repeated {
					t.Error("a timestamp was issued twice")
				}
			}
		})
	}
	wg.Wait()
}

func TestOneReadingServesABatch(t *testing.T) {
	c := NewClock(ID{1}, fixed(noon))
	stale, last := c.Physical().Add(-time.Minute), c.Now().Time
	for range 100 {
		next := c.NextAt(stale)
		if next.UnixNano() <= last.UnixNano() {
			t.Fatalf("%v follows %v", next, last)
		}
		last = next
	}
	if c.ObserveAt(FromTime(noon), stale) != nil || c.ObserveAt(FromTime(noon.Add(time.Hour)), stale) == nil {
		t.Error("a stale reading changed the drift limit")
	}
}

func TestObserveHonoursTheDriftLimit(t *testing.T) {
	c := NewClock(ID{1}, fixed(noon))
	near := Timestamp{FromTime(noon.Add(400 * time.Millisecond)), ID{2}}
	far := Timestamp{FromTime(noon.Add(time.Hour)), ID{2}}
	if err := c.Observe(near); err != nil || !near.Before(c.Now()) {
		t.Errorf("near timestamp not followed: %v", err)
	}
	if err := c.Observe(far); !errors.Is(err, ErrTooFarAhead) || far.Before(c.Now()) {
		t.Errorf("far timestamp moved the clock: %v", err)
	}
	if above := c.After(far); !far.Before(above) || !above.Before(c.Now()) {
		t.Error("After does not order")
	}
}

func TestDriftLimitFromEnvironment(t *testing.T) {
	t.Setenv("UHLC_MAX_DELTA_MS", "2000")
	opts, err := OptionsFromEnv()
	if err != nil || NewClock(ID{1}, opts).MaxDelta() != 2*time.Second {
		t.Errorf("got %v, %v", opts, err)
	}
	t.Setenv("UHLC_MAX_DELTA_MS", "2s")
	if _, err := OptionsFromEnv(); err == nil {
		t.Error("accepted a unit")
	}
}

func TestRestartWithTheClockSetBack(t *testing.T) {
	for _, clean := range []bool{true, false} {
		path := filepath.Join(t.TempDir(), "clock")
		first, second := NewClock(ID{1}, fixed(noon)), NewClock(ID{1}, fixed(noon.Add(-time.Hour)))
		err := first.KeepIn(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		first.Now()
		last := first.After(Timestamp{FromTime(noon.Add(time.Minute)), ID{2}})
		if clean {
			err = first.Close()
		} else {
			err = first.mark.file.Close()
		}
		if err := errors.Join(err, second.KeepIn(path, nil)); err != nil {
			t.Fatal(err)
		}
		if next := second.Now(); !last.Before(next) {
			t.Errorf("clean=%v: %v follows %v", clean, next, last)
		}
		if err := second.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestDamagedMarkIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clock")
	if err := os.WriteFile(path, []byte("twelve bytes"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := NewClock(ID{1}, Options{}).KeepIn(path, nil); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}
