package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/client"
)

// writer changes keys of its own, one write at a time, and knows what each may
// hold: what was last acknowledged, or any write since. "" is absence.
type writer struct {
	prefix   string
	rng      *rand.Rand
	possible [8][]string
	acked    int
}

func (w *writer) key(i int) string { return fmt.Sprint(w.prefix, i) }

func (w *writer) run(ctx context.Context, c *client.Client) {
	for err := error(nil); err == nil; {
		first := w.rng.IntN(len(w.possible))
		touched, value := w.possible[first:first+1], ""
		switch choice := w.rng.IntN(20); {
		case choice == 0:
			touched = w.possible[:]
			_, err = c.Delete(ctx, w.prefix+"*", client.Here)
		case choice == 1:
			_, err = c.Purge(ctx, w.key(first), client.Here)
		case choice < 5:
			_, err = c.Delete(ctx, w.key(first), client.Here)
		default:
			value = strings.Repeat(fmt.Sprint(w.rng.Int()), 1+w.rng.IntN(50))
			_, err = c.Put(ctx, w.key(first), []byte(value), client.Here)
		}
		for i := range touched {
			if err == nil {
				touched[i] = nil
			}
			touched[i] = append(touched[i], value)
		}
		if err == nil {
			w.acked++
		}
	}
}

func newWriters(n int) (writers []*writer) {
	for i := range n {
		w := &writer{prefix: fmt.Sprintf("k/%d/", i), rng: rand.New(rand.NewPCG(uint64(i), 9))}
		for key := range w.possible {
			w.possible[key] = []string{""}
		}
		writers = append(writers, w)
	}
	return writers
}

// checkWriters fails if an acknowledged put is lost or a deleted key is back,
// and returns how many writes were acknowledged.
func checkWriters(t *testing.T, c *client.Client, writers []*writer, kills int) (acked int) {
	t.Helper()
	for _, w := range writers {
		stored := values(t, c, w.prefix+"*")
		for key, possible := range w.possible {
			if got := stored[w.key(key)]; !slices.Contains(possible, got) {
				t.Fatalf("after %d kills, %s holds %.30q, and may hold %.30q", kills, w.key(key), got, possible)
			}
		}
		acked += w.acked
	}
	return acked
}
