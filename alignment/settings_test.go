package alignment

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

func TestFingerprintsMatchZenohd(t *testing.T) {
	if got := DefaultSettings().ConfigFingerprint("demo/**", "demo"); got != 16022992623142132393 {
		t.Errorf("config fingerprint = %d", got)
	}
	ts := hlc.Timestamp{Time: 0x6553f10380000000, ID: hlc.ID{0xb2, 0xa1}}
	if got := EventFingerprint("a", ts); got != 0xa8922efb66c8d883 {
		t.Errorf("event fingerprint = %#x", got)
	}
	if allocs := testing.AllocsPerRun(10, func() { EventFingerprint("some/key", ts) }); allocs != 0 {
		t.Errorf("EventFingerprint allocates %v times", allocs)
	}
}

func TestSubIntervalStartIsTheFirstInstant(t *testing.T) {
	if got := DefaultSettings().SubIntervalStart(0x6553f10a00000000); got != 0x6553f109fffffffc {
		t.Errorf("start = %#x", uint64(got))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		ms := 3 + random.IntN(20000)
		s := Settings{Interval: time.Duration(ms) * time.Millisecond, SubIntervals: 1 + random.IntN(min(ms, 9))}
		at := hlc.Time(random.Uint64())
		start := s.SubIntervalStart(at)
		if start > at || s.slotOf(start) != s.slotOf(at) || s.slotOf(start-1) == s.slotOf(at) {
			t.Fatalf("%+v: %#x starts at %#x", s, uint64(at), uint64(start))
		}
	}
}
