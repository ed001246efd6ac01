package ledger

import (
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

func TestAReindexResumesInsideALongHistory(t *testing.T) {
	const count = 17 * stepEvents
	var events []*backends.Event
	for i := range count {
		events = append(events, &backends.Event{Key: "k", Timestamp: hlc.Timestamp{Time: hlc.Time(i+1) << 24, ID: hlc.ID{1}}})
	}
	store := memory.Open()
	tx := must.Get(store.Begin())
	tx.SetRecord(events[count-1])
	tx.EditHistory("k", backends.HistoryEdit{Add: events})
	must.Pass(t, tx.Commit())
	snapshot := must.Get(must.Get(Open(store, Settings{KeyExpr: "**", History: true})).Snapshot())
	defer snapshot.Close()
	if totals := must.Get(snapshot.Totals()); totals.HistoryEvents != count || totals.Values != 1 {
		t.Errorf("got %+v", totals)
	}
}
