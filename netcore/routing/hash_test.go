package routing

import (
	"fmt"
	"testing"

	"github.com/varve-io/varve/hlc"
)

func id(text string) hlc.ID {
	parsed, _ := hlc.ParseID(text)
	return parsed
}

// The values are those that stock routers arrive at.
func TestTieBreaksMatchZenoh(t *testing.T) {
	for pair, want := range map[[2]string]float64{
		{"1ff", "201"}: 100.3563774687602,
		{"201", "a1"}:  100.66359085511965,
		{"a1", "f0e1d2c3b4a5968778695a4b3c2d1e0f"}: 100.33087036836214,
	} {
		a, b := id(pair[0]), id(pair[1])
		if got := perturb(defaultWeight, a, b); got != want || perturb(defaultWeight, b, a) != want {
			t.Errorf("%v: got %v, want %v", pair, got, want)
		}
	}
	for i := range 8 {
		if key := fmt.Sprint("e/", i); ballot(key, id("b2")) > ballot(key, id("a1")) != (i < 4) {
			t.Errorf("%s goes to the wrong router", key)
		}
	}
}
