package memory

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTreeMatchesAMapAndCopiesStayApart(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	randomKey := func() string {
		key := []string{"a", "a/long/shared/stem/", "b"}[rng.IntN(3)]
		for range rng.IntN(9) {
			key += "\x00xy"[rng.IntN(3):][:1]
		}
		return key
	}
	live, model := newTree(), map[string]string{}
	for round := range 40 {
		frozen, keys := live.copy(), slices.Sorted(maps.Keys(model))
		then := maps.Clone(model)
		for range 1500 {
			key := randomKey()
			model[key] = randomKey()
			live.set(newItem([]byte(key+model[key]), len(key)))
		}
		for _, key := range keys[min(len(keys), rng.IntN(3000)):][:rng.IntN(1+max(0, len(keys)-3000))] {
			delete(model, key)
			live.delete(key)
		}
		it := &iterator{tree: frozen}
		var walked []string
		for entry := it.SeekGE([]byte{0}); entry.Key != nil; entry = it.Next() {
			if walked = append(walked, string(entry.Key)); string(entry.Value) != then[string(entry.Key)] {
				t.Fatalf("round %d: %q changed under a copy", round, entry.Key)
			}
		}
		if !slices.Equal(walked, keys) {
			t.Fatalf("round %d: walked %d keys of %d", round, len(walked), len(keys))
		}
		padded := slices.Concat([]string{""}, keys, []string{""})
		for range 500 {
			key := randomKey()
			at, _ := slices.BinarySearch(keys, key)
			if string(it.SeekGE([]byte(key)).Key) != padded[at+1] || string(it.SeekLT([]byte(key)).Key) != padded[at] ||
				string(it.Find([]byte(key)).Value) != then[key] {
				t.Fatalf("round %d: wrong neighbours of %q", round, key)
			}
		}
	}
}
