package query_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

// Events are "SECONDS KEY [PAYLOAD]", counted from midnight; without a payload,
// a delete. Now is ten minutes past.
var midnight = hlc.FromTime(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

const fleet = `
10 bot-1/battery {"level":0.9,"state":"idle"}
70 bot-1/battery {"level":0.4,"state":"busy"}
80 bot-1/battery {"level":0.2,"state":"busy","cell":{"t":31}}
20 bot-2/battery {"level":0.3,"docked":true}
30 bot-2/battery
40 bot-2/battery {"level":1,"id":9007199254740993}
15 door open
25 temp 20
35 temp 22.5
65 temp unplugged
75 temp 18
50 gone 1
60 gone
`

func load(t *testing.T, settings ledger.Settings, script string) *ledger.Ledger {
	settings.KeyExpr = "**"
	l, err := ledger.Open(memory.Open(), settings)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.TrimSpace(script)) {
		var seconds hlc.Time
		var e backends.Event
		if n, _ := fmt.Sscan(line, &seconds, &e.Key, &e.Payload); n == 2 {
			e.Kind = backends.Delete
		}
		e.Timestamp = hlc.Timestamp{Time: midnight + seconds*hlc.Second, ID: hlc.ID{7}}
		if _, err := l.Apply([]backends.Event{e}); err != nil {
			t.Fatal(err)
		}
	}
	return l
}

var now = midnight + 600*hlc.Second

// ask returns "KEY@SECONDS" per reply, with the payload of an aggregate, or the error.
func ask(l *ledger.Ledger, text string) string {
	key, parameters := selector.Split(strings.ReplaceAll(text, "T", "2027-01-01T00:"))
	options, err := selector.Parse(parameters, now)
	var replies []string
	if err == nil {
		err = l.Read(func(s *ledger.Snapshot) error {
			return query.Run(s, query.Query{KeyExpr: key, Options: options, Now: now, Emit: func(e *backends.Event) error {
				reply := fmt.Sprintf("%s@%d", e.Key, (e.Timestamp.Time-midnight)/hlc.Second)
				if e.Kind != backends.Put {
					reply += "-"
				} else if options.Agg != selector.NoAggregate {
					reply += "=" + string(e.Payload)
				}
				replies = append(replies, reply)
				return nil
			}})
		})
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(replies, " ")
}

func expect(t *testing.T, l *ledger.Ledger, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := ask(l, text); got != want && (!strings.HasPrefix(want, "error") || !strings.HasPrefix(got, want)) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestSelectorsOnHistory(t *testing.T) {
	expect(t, load(t, ledger.Settings{History: true}, fleet), map[string]string{
		"**":                             "bot-1/battery@80 bot-2/battery@40 door@15 temp@75",
		"temp?_time=[..]":                "temp@25 temp@35 temp@65 temp@75",
		"temp?_time=[T00:35Z..T01:15Z[":  "temp@35 temp@65",
		"temp?_time=]T00:35Z..T01:15Z]":  "temp@65 temp@75",
		"temp?_time=[T01:00Z..T00:00Z]":  "",
		"temp?_time=[now(-9m)..]":        "temp@65 temp@75",
		"gone?_time=[..]":                "gone@50",
		"gone?_time=[..];_deletes":       "gone@50 gone@60-",
		"**?_at=T00:30Z":                 "bot-1/battery@10 door@15 temp@25",
		"**?_at=T00:55Z;value>0":         "gone@50 temp@35",
		"temp?_at=T01:10Z;_last=2":       "temp@35 temp@65",
		"*/battery?_last=2":              "bot-1/battery@70 bot-1/battery@80 bot-2/battery@20 bot-2/battery@40",
		"temp?_last=2;value>0":           "temp@35 temp@75",
		"temp?_last=9;_time=[..T00:40Z]": "temp@25 temp@35",

		"**?_limit=2":                      "bot-1/battery@80 bot-2/battery@40",
		"**?_limit=2;_after=bot-2/battery": "door@15 temp@75",
		"**?_after=c":                      "door@15 temp@75",
		"**?_time=[..];_limit=2;_after=bot-2/battery":         "door@15 gone@50",
		"*?_time=[..];_after=gone;_after_time=T00:50Z/7":      "temp@25 temp@35 temp@65 temp@75",
		"temp?_last=3;_after=temp;_after_time=T00:35Z/7":      "temp@65 temp@75",
		"temp?_agg=count;_every=1m;_after_time=T00:00Z/1":     "temp@60=2",
		"bot-$*/battery?level<0.5":                            "bot-1/battery@80",
		"bot-$*/battery?level<0.5;_time=[..]":                 "bot-1/battery@70 bot-1/battery@80 bot-2/battery@20",
		`**?_time=[..];state=="busy";level>=0.4`:              "bot-1/battery@70",
		`**?_time=[..];state!="busy"`:                         "bot-1/battery@10",
		"**?_time=[..];docked==true":                          "bot-2/battery@20",
		"**?cell.t>30":                                        "bot-1/battery@80",
		`**?value=="open"`:                                    "door@15",
		"**?id==9007199254740992":                             "",
		"**?id>9007199254740992":                              "bot-2/battery@40",
		"temp?level=3":                                        "temp@75",
		"temp?_agg=count":                                     "temp@25=4",
		"temp?_agg=mean;_every=1m":                            "temp@0=21.25 temp@60=18",
		"temp?_agg=sum;_time=[T00:30Z..]":                     "temp@30=40.5",
		"temp?_agg=first;_last=3":                             "temp@35=22.5",
		"temp?_agg=last;_every=1m;_limit=1":                   "temp@0=22.5",
		"*/battery?_agg=min;_field=level":                     "bot-1/battery@10=0.2 bot-2/battery@20=0.3",
		"*/battery?_agg=max;_field=level;_every=1h;level<0.5": "bot-1/battery@0=0.4 bot-2/battery@0=0.3",
		"**?_agg=count;_field=docked":                         "bot-2/battery@20=1",
	})
}

func TestSelectorsOnLatestValues(t *testing.T) {
	expect(t, load(t, ledger.Settings{}, fleet), map[string]string{
		"**?_time=[T01:00Z..]":          "bot-1/battery@80 temp@75",
		"**?_time=[T01:00Z..];_deletes": "bot-1/battery@80 gone@60- temp@75",
		"temp?_last=3":                  "temp@75",
		"temp?_at=T00:30Z":              "error: _at needs history",
	})
}

func TestWildcardsShowInHistory(t *testing.T) {
	expect(t, load(t, ledger.Settings{History: true}, "10 a 1\n20 * 2\n30 *\n35 * 9\n40 a 3\n50 b 4\n60 * 5"), map[string]string{
		"*?_time=[..];_deletes":              "a@10 a@20 a@30- a@40 a@60 b@50 b@60",
		"a?_agg=sum;_time=[T00:15Z..]":       "a@15=10",
		"*?_at=T00:25Z;value==2":             "a@20",
		"*?_at=T00:37Z":                      "",
		"a?_last=3;_time=[..];_deletes":      "a@30- a@40 a@60",
		"a?_last=1;_time=[T00:15Z..T00:39Z]": "a@20",
	})
}

func TestHorizonsBoundWhatIsTold(t *testing.T) {
	l := load(t, ledger.Settings{History: true, MaxAge: 9 * time.Minute}, fleet)
	for worked, err := true, error(nil); worked; {
		if worked, err = l.Maintain(now); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, l, map[string]string{
		"*?_time=[..]":     "door@15 temp@65 temp@75",
		"temp?_at=T01:02Z": "temp@35",
		"temp?_at=T00:50Z": "error: _at is 2027-01-01T00:00:50Z, and the history reaches back only to 2027-01-01T00:01:00Z",
	})
	expect(t, load(t, ledger.Settings{History: true, TTL: 9 * time.Minute}, fleet), map[string]string{
		"**":           "bot-1/battery@80 temp@75",
		"*?_time=[..]": "temp@65 temp@75",
	})
}

func TestAFruitlessQueryStopsWhenAbandoned(t *testing.T) {
	var script strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&script, i, "k", i)
	}
	options, _ := selector.Parse("_time=[..];value<0", now)
	gone := errors.New("gone")
	err := load(t, ledger.Settings{History: true}, script.String()).Read(func(s *ledger.Snapshot) error {
		return query.Run(s, query.Query{KeyExpr: "k", Options: options, Abandoned: func() error { return gone }})
	})
	if !errors.Is(err, gone) {
		t.Errorf("got %v", err)
	}
}
