package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

func TestASnapshotKeepsTheWildcardsThatAreDroppedMeanwhile(t *testing.T) {
	for name, drop := range map[string]func(*ledger.Ledger){
		"purge":     func(l *ledger.Ledger) { apply(l, event(backends.Purge, "r/**", 20)) },
		"retention": func(l *ledger.Ledger) { maintain(l, at(20).Add(time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			limited := settings(true)
			limited.MaxAge = time.Hour
			l := open(limited)
			events := []backends.Event{
				event(backends.Put, "r/a", 1), event(backends.Delete, "r/*", 2), event(backends.Put, "r/a", 4),
				event(backends.Delete, "r/*", 6), event(backends.Put, "r/a", 8),
			}
			apply(l, events...)
			read(t, l, func(s *ledger.Snapshot) {
				drop(l)
				for record, err := range s.Scan("r/a", "", backends.Values) {
					compareHistory(t, s, must.Get(record, err), timeline(events, "r/a"), backends.Span{To: at(3)})
				}
			})
		})
	}
}

// watched is a store that can be full, and that tells of dropped wildcards.
type watched struct {
	backends.Store
	full    bool
	dropped func()
}

func (w *watched) Admit(e *backends.Event) error {
	if w.full && e.Kind == backends.Put {
		return backends.ErrFull
	}
	return nil
}

func (w *watched) Begin() (backends.Tx, error) {
	tx, err := w.Store.Begin()
	return watchedTx{tx, w}, err
}

type watchedTx struct {
	backends.Tx
	store *watched
}

func (tx watchedTx) DropWildcard(e *backends.Event) {
	if tx.Tx.DropWildcard(e); tx.store.dropped != nil {
		tx.store.dropped()
	}
}

func TestReadersNeverMissAWildcardThatIsBeingReplaced(t *testing.T) {
	store := &watched{Store: memory.Open()}
	l := must.Get(ledger.Open(store, settings(false)))
	apply(l, event(backends.Delete, "r/*", 1))
	var seen []hlc.Time
	store.dropped = func() { seen = append(seen, l.NewestWildcard("r/a").Time) }
	apply(l, event(backends.Delete, "r/*", 2))
	apply(l, event(backends.Purge, "r/**", 3))
	if len(seen) != 2 || seen[0] < at(1) || seen[1] < at(2) {
		t.Errorf("in mid-commit the newest wildcards were %v", seen)
	}
}

// One wildcard put writes its value once for every key.
func TestAWildcardPutWaitsForRoomOnTheDisk(t *testing.T) {
	store, limited := &watched{Store: memory.Open()}, settings(true)
	limited.MaxAge = time.Hour
	l := must.Get(ledger.Open(store, limited))
	apply(l, stream("r/a", 3)...)
	store.full = true
	if _, err := l.Apply([]backends.Event{event(backends.Put, "r/*", 5)}); !errors.Is(err, backends.ErrFull) {
		t.Fatalf("a sweep on a full disk gave %v", err)
	}
	l = must.Get(ledger.Open(store, limited))
	var err error
	for worked := true; worked && err == nil; {
		worked, err = l.Maintain(at(10).Add(time.Hour))
	}
	if n := len(stored(t, l, "r/a")); n != 1 || !errors.Is(err, backends.ErrFull) {
		t.Errorf("retention left %d events, and ended with %v", n, err)
	}
	store.full = false
	maintain(l, at(10).Add(time.Hour))
	same(t, "values", values(t, l), []string{"r/a=r/*@5@5"})
	sums(t, l, backends.AllTime)
}
