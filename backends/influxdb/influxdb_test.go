package influxdb_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/influxdb"
	"github.com/varve-io/varve/backends/spool"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

var admin = influxdb.Account{Name: "root", Secret: "admin: secret"}

// database is a place, and a plain client for it.
type database struct {
	Place
	settings *influxdb.Settings
	url      string
	login    influxdb.Account
	t        testing.TB
}

var databases atomic.Int32

func newDatabase(t testing.TB, server *rig.Service) *database {
	relay := testkit.StartRelay(t, server.Address)
	d := &database{t: t, url: server.URL, login: admin, settings: &influxdb.Settings{
		Database: fmt.Sprint("db", databases.Add(1)), Create: true, Admin: admin, User: admin,
	}}
	d.Place = d.at("http://" + relay.Address)
	d.Cut, d.Heal = relay.Cut, relay.Heal
	return d
}

// at returns the place as reached by url.
func (d *database) at(url string) Place {
	return Place{
		URL: d.url, At: d.at, LastRequest: []string{"/write", "kind=PUT"},
		Dump: func() string { return d.ask("SELECT * FROM /.*/") },
		Remote: func(storage spool.Storage) spool.Remote {
			settings := *d.settings
			settings.URL = url
			return influxdb.New(settings, storage)
		},
	}
}

func (d *database) post(path string, parameters url.Values, body string) string {
	d.t.Helper()
	parameters.Set("db", d.settings.Database)
	request, err := http.NewRequestWithContext(d.t.Context(), "POST", d.url+path+"?"+parameters.Encode(), strings.NewReader(body))
	must.Pass(d.t, err)
	request.SetBasicAuth(d.login.Name, d.login.Secret)
	response, err := http.DefaultClient.Do(request)
	must.Pass(d.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if must.Pass(d.t, err); response.StatusCode/100 != 2 || strings.Contains(string(text), `"error"`) {
		d.t.Fatalf("%s %v: %s", path, parameters, text)
	}
	return string(text)
}

func (d *database) ask(statement string) string {
	d.t.Helper()
	return d.post("/query", url.Values{"q": {statement}, "epoch": {"s"}}, "")
}

type cases map[string]func(*testing.T, *database)

// runOn runs what holds for every version of InfluxDB, and the cases of one.
func runOn(t *testing.T, fresh func(*testing.T) *database, own cases) {
	Run(t, func(t *testing.T) Place { return fresh(t).Place })
	all := cases{
		"numbers and flat JSON can be graphed":  testGraphs,
		"a latest storage keeps one point":      testLatest,
		"the size limit is named":               testLimit,
		"a missing database needs create_db":    testMissing,
		"another program's fields do not block": testFieldConflict,
		"another program's points stay":         testForeignPoints,
		"a late sweep removes nothing":          testLateSweep,
		"a late record replaces nothing":        testLateRecord,
		"a late point stays purged":             testLateHistory,
		"varying members make bounded fields":   testVaryingMembers,
		"wildcards share a series":              testWildcardSeries,
		"another shard's type hides no value":   testTypeInAnotherShard,
	}
	maps.Copy(all, own)
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func TestInfluxDB(t *testing.T) {
	server := testkit.StartInfluxDB(t, "INFLUXDB_HTTP_AUTH_ENABLED=true")
	newDatabase(t, server).ask(fmt.Sprintf("CREATE USER %s WITH PASSWORD '%s' WITH ALL PRIVILEGES", admin.Name, admin.Secret))
	runOn(t, func(t *testing.T) *database { return newDatabase(t, server) }, cases{
		"zenohd's points open in place":        testZenohd,
		"a retention policy needs a ttl":       testRetentionPolicy,
		"a storage's own user gets its rights": testAccounts,
		"a policy set later drops no upload":   testLaterPolicy,
		"a login page is no acknowledgement":   testLoginPage,
		"a busy server is asked again":         testBusy,
		"2.x: create, purge and drop":          testV2Life,
		"2.x: a retention period needs a ttl":  testV2Retention,
	})
}

func BenchmarkInfluxDB(b *testing.B) {
	server := testkit.StartInfluxDB(b)
	Benchmark(b, func(b *testing.B) Place { return newDatabase(b, server).At(server.URL) })
}

func testGraphs(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	n.Write(Put(1, "s/n", "1"), Put(2, "s/n", " 2.5\n"), Put(3, "s/n", "NaN"), Put(4, "s/n", "1e999"),
		Put(1, "s/j", `{"level":1,"ok":true,"state":"open","value":7,"a b,c=":2}`), Put(2, "s/j", `{"level":0.5}`),
		Put(3, "s/j", `{"level":"high","time":3,"":1,"x\\":1,"deep":{"a":1},"ok":1,"ok":2}`))
	n.Drain()
	for statement, want := range map[string]string{
		`SELECT sum(number) FROM n`: "3.5]", `SELECT mean(level) FROM j`: "0.75]",
		`SELECT "ok:bool","state:text","value:number","a b,c=" FROM j`: `true,"open",7,2]`,
	} {
		if got := d.ask(statement); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", statement, got, want)
		}
	}
}

func testZenohd(t *testing.T, d *database) {
	d.ask("CREATE DATABASE " + d.settings.Database)
	line := func(measurement, kind string, second int, fields string) string {
		at := Put(second, "", "").Timestamp
		return fmt.Sprintf("%s,kind=%s timestamp=\"%s\",%s %d\n", measurement, kind, at, fields, at.Time.UnixNano())
	}
	text := `encoding_prefix=4i,encoding_suffix="text/plain",base64=false,value=`
	d.post("/write", url.Values{}, line("a/b", "PUT", 1, text+`"one"`)+line("a/b", "PUT", 2, text+`"two"`)+line("@@none_key@@", "PUT", 1, text+`"root"`)+
		line("bin", "PUT", 1, `encoding_prefix=0i,encoding_suffix="",base64=true,value="/wA="`)+line(`x=y`, "PUT", 1, text+`"odd"`)+
		line("gone", "DEL", 5, `encoding_prefix=0i,encoding_suffix="",base64=false,value=""`)+"cpu,host=a load=0.5\n")
	if err := NewNode(t, d.Place, Storage(false)).Open(); !errors.Is(err, spool.ErrHasHistory) {
		t.Errorf("a latest storage on history gave %v", err)
	}
	n := Start(t, d.Place, Storage(true))
	n.Expect("s/**", "[s=root s/a/b=two s/bin=\xff\x00 s/x=y=odd]")
	n.Write(Put(4, "s/gone", "late"), Put(3, "s/a/b", "three"), Remove(backends.Purge, 2, "s/bin"), Put(2, "s/x=y", "even"))
	n.Rebuild()
	n.Expect("s/**?_time=[..]", "[s=root s/a/b=one s/a/b=two s/a/b=three s/x=y=odd s/x=y=even]")
}

func testLatest(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(false))
	for second := range 3 {
		n.Write(Put(second, "s/k", fmt.Sprint("value-", second)))
		n.Drain()
	}
	n.Close()
	if dump := d.Dump(); strings.Count(dump, "value-") != 1 || !strings.Contains(dump, "value-2") {
		t.Errorf("the database holds %s", dump)
	}
}

func testRetentionPolicy(t *testing.T, d *database) {
	d.ask("CREATE DATABASE " + d.settings.Database + " WITH DURATION 2h")
	testTwoHours(t, d, d.Place)
}

func testLimit(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	e := Put(1, "s/k", strings.Repeat("\xff", influxdb.MaxValueSize-len("s/k")))
	n.Write(e)
	n.Rebuild()
	if got, err := n.Get("s/k", backends.Values, new(backends.Scratch)); err != nil || string(got.Payload) != string(e.Payload) {
		t.Errorf("the largest value gave %v", err)
	}
	e.Payload = append(e.Payload, 0)
	if err := n.Store.Admit(&e); !errors.Is(err, backends.ErrTooLarge) || !strings.Contains(err.Error(), "750000") {
		t.Errorf("one byte more gave %v", err)
	}
}

func testAccounts(t *testing.T, d *database) {
	d.ask("CREATE USER recorder WITH PASSWORD 'right-secret'")
	d.settings.User = influxdb.Account{Name: "recorder", Secret: "wrong-secret"}
	n := NewNode(t, d.Place, Storage(true))
	if text := fmt.Sprint(n.Open()); !strings.Contains(text, "401") || strings.Contains(text, "secret") || strings.Contains(text, "recorder") {
		t.Errorf("a wrong password gave %s", text)
	}
	d.settings.User.Secret, d.settings.DropDatabase = "right-secret", true
	must.Pass(t, n.Open())
	n.Write(Put(1, "s/k", "1"))
	n.Drain()
	n.Write(Remove(backends.Purge, 2, "s/k"), Put(3, "s/k", "3"))
	n.Rebuild()
	n.Expect("s/k?_time=[..]", "[s/k=3]")
	n.Store.DestroyOnClose()
	if n.Close(); strings.Contains(d.ask("SHOW DATABASES"), `"`+d.settings.Database+`"`) {
		t.Error("the database was not dropped")
	}
}

func testMissing(t *testing.T, d *database) {
	d.settings.Create = false
	if err := NewNode(t, d.Place, Storage(true)).Open(); err == nil || !strings.Contains(err.Error(), "create_db") {
		t.Errorf("a missing database gave %v", err)
	}
}

func testFieldConflict(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	d.post("/write", url.Values{}, fmt.Sprintf(`k level="text" %d`, Epoch.UnixNano()))
	n.Write(Put(1, "s/k", `{"level":1}`))
	n.Rebuild()
	n.Expect("s/k?_time=[..]", `[s/k={"level":1}]`)
}

func testForeignPoints(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	d.post("/write", url.Values{}, fmt.Sprintf("k,host=foreign load=1 %[1]d\nk,kind=other load=2 %[1]d", Epoch.UnixNano()))
	n.Write(Put(1, "s/k", "purged"))
	n.Drain()
	n.Write(Remove(backends.Purge, 2, "s/k"))
	n.Drain()
	if dump := d.Dump(); strings.Contains(dump, "purged") || !strings.Contains(dump, "foreign") || !strings.Contains(dump, "other") {
		t.Errorf("the database holds %s", dump)
	}
}

func testLaterPolicy(t *testing.T, d *database) {
	n := Start(t, d.Place, Storage(true))
	d.ask("ALTER RETENTION POLICY autogen ON " + d.settings.Database + " DURATION 2h SHARD DURATION 1h")
	n.Write(Put(0, "s/k", "older than the policy"))
	if err := n.Store.Drain(t.Context()); !strings.Contains(fmt.Sprint(err), "retention policy") {
		t.Errorf("a point that the database dropped gave %v", err)
	}
}
