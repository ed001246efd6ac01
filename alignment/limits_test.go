package alignment

import (
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

func TestPastTheLimitTheOldestTwoGapsBecomeOne(t *testing.T) {
	var gaps Spans
	for i := range hlc.Time(64 + 1) {
		gaps = append(gaps, Span{10 * i, 10*i + 1})
	}
	if got := gaps[:64].Union(); !slices.Equal(got, gaps[:64]) {
		t.Errorf("at the limit: %v", got)
	}
	if got := gaps.Union(); !slices.Equal(got, append(Spans{{0, 11}}, gaps[2:]...)) {
		t.Errorf("past the limit: %v", got)
	}
}

func TestTheWaitForAReplyStopsDoubling(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 30 * time.Second, 1: time.Minute, 6: 32 * time.Minute, 7: 32 * time.Minute} {
		if got := (&peer{failures: failures}).timeout(); got != want {
			t.Errorf("after %d failures: %v", failures, got)
		}
	}
}
