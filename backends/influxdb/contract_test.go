package influxdb_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/backends"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
)

func testLateSweep(t *testing.T, d *database) {
	first := StartStall(t, d.Place, false)
	first.FreezeAt("DELETE FROM")
	for second := range 2 {
		first.Write(Put(second, "s/k", "first"))
		first.Drain()
	}
	second := first.Successor(d.Place)
	second.Write(Put(5, "s/k", "second"))
	second.Drain()
	first.Thaw()
	first.Close()
	second.Rebuild()
	second.Expect("s/k", "[s/k=second]")
}

// The late point ends a batch of many commits, so its position is high.
func testLateRecord(t *testing.T, d *database) {
	first := StartStall(t, d.Place, false)
	first.FreezeAt("/write", "kind=PUT")
	events := []backends.Event{Put(1, "s/k", "late")}
	for i := range 100 {
		events = append(events, Put(1, fmt.Sprint("s/filler/", i), Large("")))
	}
	first.Write(events...)
	second := first.Successor(d.Place)
	second.Write(Put(2, "s/k", "second"))
	second.Drain()
	first.Thaw()
	first.Close()
	second.Rebuild()
	second.Expect("s/k", "[s/k=second]")
}

func testVaryingMembers(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	for round := range 3 {
		for i := range 50 {
			n.Write(Put(round*50+i, "s/k", fmt.Sprintf(`{"level":1,"order-%d-%d":2}`, round, i)))
		}
		if n.Drain(); round == 1 {
			n.Rebuild()
		}
	}
	if fields := strings.Count(d.ask("SHOW FIELD KEYS FROM k"), "order-"); fields != 63 {
		t.Errorf("%d members became fields", fields)
	}
	if got := d.ask("SELECT sum(level) FROM k"); !strings.Contains(got, "150]") {
		t.Errorf("the steady member gave %s", got)
	}
}

// A server allows 100,000 values of a tag unless it is told otherwise.
func testWildcardSeries(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(false))
	var events []backends.Event
	for i := range 50 {
		events = append(events, Remove(backends.Delete, i, fmt.Sprintf("s/%d/**", i)))
	}
	n.Write(events...)
	n.Drain()
	n.Write(Remove(backends.Delete, 7, "s/same-instant/**"))
	n.Drain()
	if series := strings.Count(d.ask(`SHOW SERIES FROM "varve#wildcards"`), "kind="); series != 2 {
		t.Errorf("51 wildcard deletes made %d series", series)
	}
	tx := must.Get(n.Store.Begin())
	tx.DropWildcard(new(Remove(backends.Delete, 7, "s/same-instant/**")))
	must.Pass(t, tx.Commit())
	n.Rebuild()
	n.Write(Put(6, "s/7/k", "deleted"), Put(6, "s/same-instant/k", "kept"))
	n.Expect("s/**", "[s/same-instant/k=kept]")
}

// A field's type is fixed only within a shard, and a query prefers numbers.
func testTypeInAnotherShard(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	d.post("/write", url.Values{}, fmt.Sprintf("k value=1.5 %d", Epoch.UTC().AddDate(0, -1, 0).UnixNano()))
	n.Write(Put(1, "s/k", "text"))
	n.Rebuild()
	n.Expect("s/k", "[s/k=text]")
}

func testLoginPage(t *testing.T, d *database) {
	var expired atomic.Bool
	n := Start(t, d.Through(t, func(w http.ResponseWriter, r *http.Request, text string, pass http.Handler) {
		switch {
		case r.URL.Path == "/login":
			fmt.Fprint(w, "<html>Sign in</html>")
		case expired.Load() && strings.Contains(text, "kind=PUT"):
			http.Redirect(w, r, "/login", http.StatusFound)
		default:
			pass.ServeHTTP(w, r)
		}
	}), Storage(true))
	expired.Store(true)
	n.Write(Put(1, "s/k", "v"))
	if err := n.Store.Drain(t.Context()); err == nil {
		t.Error("a write that went to a login page counts as uploaded")
	}
}

func testBusy(t *testing.T, d *database) {
	var queries atomic.Int32
	n := Start(t, d.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if r.URL.Path == "/query" && queries.Add(1)%4 == 1 {
			fmt.Fprintln(w, `{"results":[{"statement_id":0,"error":"engine is closed"}]}`)
			return
		}
		pass.ServeHTTP(w, r)
	}), Storage(true))
	n.Write(Put(1, "s/k", "1"), Put(2, "s/k", "2"))
	n.Rebuild()
	n.Expect("s/k?_time=[..]", "[s/k=1 s/k=2]")
}

func testLateHistory(t *testing.T, d *database) {
	first := StartStall(t, d.Place, true)
	first.FreezeAt("/write", "kind=PUT")
	first.Write(Put(1, "s/k", "purged"), Put(1, "s/all/k", "purged"))
	second := first.Successor(d.Place)
	second.Write(Remove(backends.Purge, 2, "s/k"), Remove(backends.Purge, 2, "s/all/*"), Put(3, "s/k", "3"))
	second.Drain()
	first.Thaw()
	first.Close()
	second.Rebuild()
	second.Expect("s/**?_time=[..]", "[s/k=3]")
}
