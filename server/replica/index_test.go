package replica

import (
	"fmt"
	"iter"
	"testing"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

// logCounter is a store that counts the readings of its key log.
type logCounter struct {
	backends.Store
	readings int
}

type countedView struct {
	backends.View
	counter *logCounter
}

func (c *logCounter) View() (backends.View, error) {
	view, err := c.Store.View()
	return countedView{view, c}, err
}

func (v countedView) Index(from, to []byte) iter.Seq2[backends.Entry, error] {
	if len(from) > 0 && from[0] == 'l' {
		v.counter.readings++
	}
	return v.View.Index(from, to)
}

func TestEachPartOfACrowdedSecondIsIndexedOnce(t *testing.T) {
	const keys, partBytes = 4000, 8 << 10
	volume := &logCounter{Store: memory.Open()}
	l := must.Get(ledger.Open(volume, ledger.Settings{KeyExpr: "r/**", Replication: simConfig().Replication}))
	events := make([]backends.Event, keys)
	for i := range events {
		events[i] = backends.Event{Key: fmt.Sprintf("r/%04d", i), Timestamp: hlc.Timestamp{Time: hlc.FromTime(simStart), ID: hlc.ID{1}}}
	}
	must.Get(l.Apply(events))
	s := &store{ledger: l}
	s.index.limits = indexLimits{runEvents: 1, bytes: partBytes, cacheFrom: 1}
	data := must.Get(s.Snapshot())
	defer data.Close()
	listed := 0
	for _, err := range data.Records(alignment.TimeRange(alignment.Current, 0, hlc.MaxTime), nil, 0) {
		must.Pass(t, err)
		listed++
	}
	// A part is at least half full, and an event takes under 48 bytes of it.
	if most := 2 * keys * 48 / partBytes; listed != keys || volume.readings < 2 || volume.readings > most {
		t.Errorf("%d events took %d readings of the log, of at most %d", listed, volume.readings, most)
	}
}
