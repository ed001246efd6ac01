package ledger_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

func TestAWildcardLeavesUnmatchedValuesUnread(t *testing.T) {
	const cameras = 20
	var largeReads atomic.Int64
	files := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".blob") {
			largeReads.Add(1)
		}
		return nil
	}))
	open := func() (*ledger.Ledger, backends.Store) {
		store := must.Get(pebble.Open("store", pebble.Options{Files: files, Logger: slog.New(slog.DiscardHandler)}))
		return must.Get(ledger.Open(store, ledger.Settings{KeyExpr: "c/**"})), store
	}
	l, store := open()
	for i := range cameras {
		for name, size := range map[string]int{"image": 256 << 10, "state": 8} {
			e := backends.Event{Key: fmt.Sprintf("c/%d/%s", i, name), Timestamp: hlc.Timestamp{Time: hlc.Second, ID: hlc.ID{1}}}
			e.Payload = make([]byte, size)
			must.Get(l.Apply([]backends.Event{e}))
		}
	}
	must.Pass(t, store.Close())
	l, store = open() // which flushes the values to files
	defer store.Close()

	for _, expr := range []string{"c/*/state", "c/**/state", "c/*/image"} {
		largeReads.Store(0)
		snapshot, found := must.Get(l.Snapshot()), 0
		for _, err := range snapshot.Scan(expr, "", backends.Values) {
			must.Pass(t, err)
			found++
		}
		must.Pass(t, snapshot.Close())
		if read := largeReads.Load(); found != cameras || (read > 0) != strings.HasSuffix(expr, "image") {
			t.Errorf("%s found %d keys, with %d reads of large values", expr, found, read)
		}
	}
}
