package replica

import (
	"bytes"
	"testing"
	"time"
)

// converse lets two replicas align, and passes each part of a message that is
// not empty through change, with its number.
func converse(stock bool, change func(number uint8, part []byte) []byte) *world {
	w := newWorld(1)
	w.stock = stock
	count := 0
	w.damage = func(part []byte) []byte {
		if len(part) == 0 || count > 255 {
			return part
		}
		count++
		return change(uint8(count-1), part)
	}
	s := script{world: w}
	for _, name := range []string{"A", "B"} {
		s.do("add", []string{"retention=1h10s"})
		s.do("fill", []string{name, "r/both", "40", "333ms"})
		s.do("fill", []string{name, "r/" + name, "40", "777ms"})
		s.do("write", []string{name, "r/" + name + "/1$*", "-"})
	}
	s.do("link", []string{"A", "B"})
	w.run(2 * time.Second)
	return w
}

// FuzzMessages replaces one digest, query or reply of a conversation in either
// dialect. The seeds are those of a sound one.
func FuzzMessages(f *testing.F) {
	const seeds = 48
	for _, stock := range []bool{false, true} {
		converse(stock, func(number uint8, part []byte) []byte {
			if number < seeds {
				f.Add(stock, number, bytes.Clone(part[:len(part)-int(number)%2]))
			}
			return part
		})
	}
	f.Fuzz(func(t *testing.T, stock bool, at uint8, message []byte) {
		w := converse(stock, func(number uint8, part []byte) []byte {
			if number == at {
				return bytes.Clone(message)
			}
			return part
		})
		if w.queries == 0 || w.queries > 1000 {
			t.Errorf("%d queries", w.queries)
		}
	})
}
