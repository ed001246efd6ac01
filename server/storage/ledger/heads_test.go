package ledger

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

func TestHeadCacheKnowsTheNewestOrNothing(t *testing.T) {
	for _, clocks := range []int{3, 2 * maxHeadClocks} {
		rng, cache, model, hits := rand.New(rand.NewPCG(1, 2)), new(headCache), map[string]*backends.Event{}, 0
		cache.reset()
		for i := range 100_000 {
			key := strconv.Itoa(rng.IntN(5000))
			if got := cache.find(key); got != nil {
				if hits++; !reflect.DeepEqual(got, model[key]) {
					t.Fatalf("step %d: got %+v, want %+v", i, got, model[key])
				}
			}
			clock := rng.IntN(clocks)
			e := &backends.Event{Key: key, Kind: backends.Kind(rng.IntN(3)), Timestamp: hlc.Timestamp{Time: hlc.Time(i), ID: hlc.ID{1, byte(clock), byte(clock >> 8)}}}
			switch rng.IntN(10) {
			case 0:
				e = nil
			case 1:
				e.Base = e.Timestamp
			}
			cache.set(key, e)
			model[key] = e
		}
		if hits < 25_000 {
			t.Errorf("%d clocks: only %d hits", clocks, hits)
		}
	}
}
