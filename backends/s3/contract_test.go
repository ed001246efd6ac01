package s3_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func testLateRequests(t *testing.T, newBucket func(*testing.T) *bucket) {
	for name, late := range map[string]struct {
		event backends.Event
		words []string
	}{
		"value":   {Put(2, "s/k", Large("late")), []string{"PUT", "/k?"}},
		"removal": {Remove(backends.Delete, 2, "s/k"), []string{"DELETE", "/k?"}},
		"segment": {Put(2, "s/other", "late"), []string{"PUT", "/history/"}},
		"page":    {Put(2, "s/other", "late"), []string{"PUT", "/journal/"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBucket(t)
			b.settings.Interval = time.Millisecond
			first := StartStall(t, b.Place, true)
			first.Write(Put(1, "s/k", Large("1")))
			first.Drain()
			first.FreezeAt(late.words...)
			first.Write(late.event)
			second := first.Successor(b.Place)
			second.Write(Put(3, "s/k", Large("3")))
			second.Drain()
			first.Thaw()
			first.Close()
			if second.Rebuild(); name == "removal" && os.Getenv("VARVE_TEST_S3") == "minio" {
				// It ignores If-Match on a delete, which so counts as another program's.
				if got := second.List("s/k"); !strings.HasPrefix(got, "error: ") {
					t.Errorf("before the next listing, the removed value gave %s", got)
				}
				second.Follow()
				testkit.EventuallyEqual(t, "[]", func() string { return second.List("s/k") })
			}
			second.Expect("s/k?_time=[..]", fmt.Sprintf("[s/k=%-20s s/k=%-20s]", "1", "3"))
		})
	}
}

// After a start the owner looks for segments that nothing refers to.
func testLateSweep(t *testing.T, b *bucket) {
	first := StartStall(t, b.Place, true)
	first.Close()
	first.FreezeAt("prefix=.varve/history/")
	must.Pass(t, first.Open())
	second := first.Successor(b.Place)
	second.Write(Put(1, "s/k", "1"), Put(2, "s/k", "2"))
	second.Drain()
	first.Thaw()
	first.AwaitFailures(2) // of the renewal and of the sweep
	first.Close()
	second.Rebuild()
	second.Expect("s/k?_time=[..]", "[s/k=1 s/k=2]")
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func testPassingRefusals(t *testing.T, b *bucket) {
	type refusal struct {
		status int
		code   string
	}
	var next atomic.Pointer[refusal]
	n := Start(t, b.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if r.Method == "PUT" && !strings.Contains(r.URL.Path, ".varve") {
			if answer := next.Swap(nil); answer != nil {
				refuse(w, answer.status, answer.code)
				return
			}
		}
		pass.ServeHTTP(w, r)
	}), Storage(false))
	for i, step := range []struct {
		name string
		refusal
	}{{"a", refusal{400, "IncompleteBody"}}, {"b", refusal{409, "ConditionalRequestConflict"}}, {"a", refusal{400, "Unheard"}}} {
		next.Store(&step.refusal)
		n.Write(Put(i, "s/"+step.name, step.code))
		n.AwaitUploaded()
		if all := b.contents(""); all[step.name] != step.code {
			t.Errorf("after %s the bucket holds %q", step.code, all)
		}
	}
}

// The SDK sends a conditional write again, which then meets its own effect.
func testLostAnswers(t *testing.T, b *bucket) {
	var puts atomic.Int32
	n := Start(t, b.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if r.Method == "PUT" && puts.Add(1) <= 4 && puts.Load()%2 == 1 {
			pass.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, http.StatusBadGateway, "BadGateway")
			return
		}
		pass.ServeHTTP(w, r)
	}), Storage(false))
	n.Write(Put(1, "s/k", "v"))
	n.Rebuild()
	n.Expect("s/**", "[s/k=v]")
}

func testPaging(t *testing.T, b *bucket) {
	n := Start(t, b.Place, Storage(false))
	n.Write(Put(1, "s/k", "v"))
	n.Close()
	err := NewNode(t, b.Through(t, func(w http.ResponseWriter, r *http.Request, text string, pass http.Handler) {
		if !strings.Contains(text, "prefix=.varve/journal/") {
			pass.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		pass.ServeHTTP(answer, r)
		fmt.Fprint(w, strings.Replace(answer.Body.String(), "<IsTruncated>false", "<IsTruncated>true", 1))
	}), Storage(false)).Open()
	if !strings.Contains(fmt.Sprint(err), "listing") {
		t.Errorf("a listing that cannot be continued gave %v", err)
	}
}

func testTLS(t *testing.T, b *bucket) {
	gate := NewGate(t, b.URL, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) { pass.ServeHTTP(w, r) })
	gate.EnableHTTP2 = true
	gate.StartTLS()
	if err := NewNode(t, b.At(gate.URL), Storage(true)).Open(); spool.Unreachable(err) || !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("a certificate that is not trusted gave %v", err)
	}
	b.settings.RootCertificates = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gate.Certificate().Raw})
	n := Start(t, b.At(gate.URL), Storage(true))
	n.Write(Put(1, "s/k", "1"), Put(2, "s/k", "2"+strings.Repeat(" ", 3<<20)), Put(1, "s/empty", ""))
	n.Rebuild()
	n.Expect("s/**?_time=[..]", fmt.Sprintf("[s/empty= s/k=1 s/k=%-20s]", "2"))
}

// The page lands after the new owner has read the journal, and before it writes.
func testLatePage(t *testing.T, b *bucket) {
	first := StartStall(t, b.Place, true)
	first.FreezeAt("PUT", "/journal/")
	first.Write(Put(1, "s/k", "1"), Put(2, "s/k", "2"))
	second := first.Successor(b.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if r.Method == "PUT" && strings.Contains(r.URL.Path, "/journal/") {
			first.Thaw()
		}
		pass.ServeHTTP(w, r)
	}))
	first.AwaitFailures(2)
	first.Close()
	second.Close()
	must.Pass(t, first.Open())
	first.Follow()
	first.Expect("s/k?_time=[..]", "[s/k=1 s/k=2]")
}

func testReadAhead(t *testing.T, b *bucket) {
	var reads atomic.Int32
	n := Start(t, b.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if r.Method == "GET" && strings.HasSuffix(r.URL.Path, ".seg") {
			reads.Add(1)
		}
		pass.ServeHTTP(w, r)
	}), Storage(true))
	var events []backends.Event
	for i := range 4000 { // over 60 blocks
		events = append(events, Put(i, fmt.Sprint("s/", i%4), Large(fmt.Sprint(i))))
	}
	n.Write(events...)
	n.Drain()
	n.Expect("s/**?_time=[..];_agg=sum", "[s/0=1998000 s/1=1999000 s/2=2000000 s/3=2001000]")
	if reads.Load() > 15 {
		t.Errorf("the scan took %d requests", reads.Load())
	}
}

// The owner merges a segment away while the reader rebuilds its index.
func testReaderBesideOwner(t *testing.T, b *bucket) {
	owner := Start(t, b.Place, Storage(true))
	owner.Write(Put(1, "s/k", "1"), Put(1, "s/gone", "1"))
	owner.Drain()
	var moved atomic.Bool
	storage := Storage(true)
	storage.ReadOnly = true
	reader := Start(t, b.Through(t, func(w http.ResponseWriter, r *http.Request, _ string, pass http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".seg") && !moved.Swap(true) {
			owner.Write(Put(2, "s/k", "2"), Remove(backends.Purge, 2, "s/gone"))
			owner.Close()
		}
		pass.ServeHTTP(w, r)
	}), storage)
	reader.Expect("s/**?_time=[..]", "[s/k=1 s/k=2]")
}
