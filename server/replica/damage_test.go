package replica

import (
	"bytes"
	"testing"
	"time"
)

// Damaged messages may do harm to the data, but none may panic or spin.
func TestDamagedMessagesAreSurvived(t *testing.T) {
	for seed := range uint64(60) {
		w := newWorld(seed)
		w.stock = seed%2 == 0
		w.damage = func(b []byte) []byte {
			if b = bytes.Clone(b); len(b) > 0 && w.random.IntN(8) == 0 {
				b[w.random.IntN(len(b))] ^= 1 << w.random.IntN(8)
			}
			return b
		}
		s := script{world: w}
		for _, name := range []string{"A", "B"} {
			s.do("add", nil)
			s.do("fill", []string{name, "r/" + name, "100", "333ms"})
		}
		s.do("link", []string{"A", "B"})
		if w.run(10 * time.Second); w.queries == 0 || w.queries > 5000 {
			t.Errorf("seed %d: %d queries", seed, w.queries)
		}
	}
}
