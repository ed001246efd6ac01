package influxdb_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/influxdb"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
)

var v2Account = influxdb.Account{Name: "0123456789abcdef", Secret: "a-token"}

// asV2 returns the database behind a gate that answers as the source of
// InfluxDB 2.7 does, where that differs from 1.8.
func asV2(t *testing.T, d *database) Place {
	d.settings.V2, d.settings.Admin, d.settings.User = true, v2Account, v2Account
	return d.Through(t, func(w http.ResponseWriter, r *http.Request, text string, pass http.Handler) {
		if r.Header.Get("Authorization") != "Token "+v2Account.Secret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/api/v2/buckets") {
			manageBuckets(d, w, r)
			return
		}
		r.SetBasicAuth(admin.Name, admin.Secret)
		answer := httptest.NewRecorder()
		pass.ServeHTTP(answer, r)
		_, statements, isQuery := strings.Cut(text, " q=")
		switch {
		case strings.Contains(answer.Body.String(), "beyond retention"):
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, `{"code":"unprocessable entity","message":"failure writing points to database: `+
				`partial write: dropped 1 points outside retention policy of duration 2h0m0s"}`)
		case !isQuery || answer.Code != http.StatusOK:
			w.WriteHeader(answer.Code)
			fmt.Fprint(w, answer.Body)
		default:
			for line := range strings.Lines(answer.Body.String()) {
				var id int
				_, err := fmt.Sscanf(line, `{"results":[{"statement_id":%d`, &id)
				must.Do(err)
				// A delete that succeeds has no result, and every policy seems endless.
				if !strings.HasPrefix(strings.Split(statements, ";")[id], "DELETE") || strings.Contains(line, `"error"`) {
					fmt.Fprint(w, strings.Replace(line, `"autogen","2h0m0s"`, `"autogen","0s"`, 1))
				}
			}
		}
	})
}

func manageBuckets(d *database, w http.ResponseWriter, r *http.Request) {
	name := d.settings.Database
	switch {
	case r.Method == "POST":
		var bucket struct{ OrgID, Name string }
		if json.NewDecoder(r.Body).Decode(&bucket) != nil || bucket.OrgID != v2Account.Name || bucket.Name != name {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		d.ask("CREATE DATABASE " + name)
		w.WriteHeader(http.StatusCreated)
	case r.Method == "DELETE" && strings.HasSuffix(r.URL.Path, "/b1"):
		d.ask("DROP DATABASE " + name)
		w.WriteHeader(http.StatusNoContent)
	case r.Method != "GET" || r.FormValue("name") != name || !strings.Contains(d.ask("SHOW DATABASES"), `"`+name+`"`):
		http.Error(w, `{"code":"not found","message":"bucket not found"}`, http.StatusNotFound)
	default:
		seconds := 7200 * strings.Count(d.ask("SHOW RETENTION POLICIES"), `"2h0m0s"`)
		fmt.Fprintf(w, `{"buckets":[{"id":"b1","retentionRules":[{"type":"expire","everySeconds":%d}]}]}`, seconds)
	}
}

// purgeAndRebuild needs the rights to write, delete and read.
func purgeAndRebuild(n *Node) {
	n.Write(Put(1, "s/k", "1"))
	n.Drain()
	n.Write(Remove(backends.Purge, 2, "s/k"), Put(3, "s/k", "3"), Put(4, "s/k", "4"))
	n.Rebuild()
	n.Expect("s/k?_time=[..]", "[s/k=3 s/k=4]")
}

func testV2Life(t *testing.T, d *database) { testLife(t, d, asV2(t, d)) }

func testLife(t *testing.T, d *database, place Place) {
	d.settings.DropDatabase = true
	n := Start(t, place, Storage(true))
	purgeAndRebuild(n)
	n.Store.DestroyOnClose()
	if n.Close(); strings.Contains(d.ask("SHOW DATABASES"), `"`+d.settings.Database+`"`) {
		t.Error("the bucket was not dropped")
	}
}

func testV2Retention(t *testing.T, d *database) {
	d.ask("CREATE DATABASE " + d.settings.Database + " WITH DURATION 2h")
	testTwoHours(t, d, asV2(t, d))
}

// testTwoHours needs a place that keeps its points for that long.
func testTwoHours(t *testing.T, d *database, place Place) {
	n := NewNode(t, place, Storage(true))
	if err := n.Open(); !strings.Contains(fmt.Sprint(err), "ttl") {
		t.Fatalf("a bucket that drops points gave %v", err)
	}
	d.settings.TTL = time.Hour
	must.Pass(t, n.Open())
	n.Write(Put(0, "s/k", "older than the policy"))
	n.Drain()
}
