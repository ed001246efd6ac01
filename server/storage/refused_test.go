package storage_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

func (r *rig) write(key, value string) backends.Event {
	e := r.event(key, value)
	must.Pass(r.t, r.Write(r.t.Context(), e))
	return e
}

func (r *rig) refuse(key string) backends.Event {
	e := r.event(key, "large")
	must.Pass(r.t, r.Do(r.t.Context(), func(l *ledger.Ledger) error { return l.Refuse([]backends.Event{e}, true) }))
	return e
}

// mark returns a time between the events so far and the next.
func (r *rig) mark() string {
	time.Sleep(time.Millisecond) // a time in text is coarser than a timestamp
	defer time.Sleep(time.Millisecond)
	return r.node.Clock().Now().Time.UTC().Format(time.RFC3339Nano)
}

// expectLack wants some samples, and after them an error that names the keys.
func (r *rig) expectLack(selector, keys string, want ...string) {
	r.t.Helper()
	got := r.get(selector)
	if len(got) != len(want)+1 || fmt.Sprint(got[:len(want)]) != fmt.Sprint(want) || !strings.Contains(got[len(want)], "lacks a value of "+keys+" that") {
		r.t.Fatalf("%s gave %q, want %q and an error about %s", selector, got, want, keys)
	}
}

func TestAGetNamesTheKeysWhoseValuesWereRefused(t *testing.T) {
	for _, history := range []bool{false, true} {
		r := start(t, memory.Open(), storage.Config{History: history})
		for _, key := range []string{"r/a", "r/b", "r/d"} {
			r.write(key, "old")
		}
		for _, key := range []string{"r/b", "r/b", "r/c", "r/e"} {
			r.refuse(key)
		}
		r.expect("r/a", "r/a=old")
		r.expect("r/never")
		r.expectLack("r/b", "r/b")
		r.expectLack("r/c", "r/c")
		r.expectLack("r/**", "r/b, r/c, r/e", "r/a=old", "r/d=old")
		r.expect("r/**?_limit=1", "r/a=old")
		r.expectLack("r/**?_limit=1;_after=r/b", "r/c", "r/d=old")
		r.expect("r/**?_after=r/e")

		r.write("r/b", "new")
		r.expect("r/b", "r/b=new")
		r.refuse("r/*")
		r.write("r/a", "new")
		r.expectLack("r/d", "r/d")
		r.expectLack("r/**", "r/b, r/c, r/d, r/e", "r/a=new")
		r.expect("r/never")

		for i := range 20 {
			r.refuse(fmt.Sprint("r/x/", string(rune('a'+i))))
		}
		r.expectLack("r/x/*", "r/x/a, r/x/b, r/x/c, r/x/d, r/x/e, r/x/f, r/x/g, r/x/h, r/x/i, r/x/j and 10 more keys")
	}
}

func TestHistoryFailsOnlyWhereARefusedValueBelongs(t *testing.T) {
	r := start(t, memory.Open(), storage.Config{History: true})
	r.write("r/k", "1")
	before := r.mark()
	r.refuse("r/k")
	during := r.mark()
	r.write("r/k", "3")
	after := r.mark()
	for _, parameters := range []string{"_time=[..]", "_time=[..];_agg=count", "_last=2", "_at=" + during} {
		r.expectLack("r/k?"+parameters, "r/k")
	}
	for _, parameters := range []string{"_at=" + before, "_time=[.." + before + "]"} {
		r.expect("r/k?"+parameters, "r/k=1")
	}
	for _, parameters := range []string{"_last=1", "_at=" + after, "_time=[" + during + "..]"} {
		r.expect("r/k?"+parameters, "r/k=3")
	}
}

func TestARefusedValueIsMissedWhereAWildcardPutRewritesIt(t *testing.T) {
	for _, history := range []bool{false, true} {
		r := start(t, memory.Open(), storage.Config{History: history})
		must.Pass(t, r.Write(t.Context(), backends.Event{Key: "r/deleted", Kind: backends.Delete, Timestamp: r.node.Clock().Now()}))
		for _, key := range []string{"r/deleted", "r/new", "r/replaced"} {
			r.refuse(key)
		}
		r.write("r/replaced", "small")
		before := r.mark()
		r.write("r/*", "all")
		r.expectLack("r/*?_time=["+before+"..]", "r/deleted, r/new", "r/replaced=all")
		r.expect("r/new?_time=[" + r.mark() + "..]")
	}
}
