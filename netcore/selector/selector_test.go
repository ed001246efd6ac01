package selector

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

var now = hlc.FromTime(time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC))

func TestItems(t *testing.T) {
	for text, want := range map[string][]string{
		"a=1;;b;":                    {"a=1", "b"},
		`s=="a;b\";";c`:              {`s=="a;b\";"`, "c"},
		`size=5";_last=1;x="y"`:      {`size=5"`, "_last=1", `x="y"`},
		`s=="open;c`:                 {`s=="open`, "c"},
		"_time=[now(-1h);30m];a":     {"_time=[now(-1h);30m]", "a"},
		"_time=[now(-1h)..];_last=1": {"_time=[now(-1h)..]", "_last=1"},
	} {
		if got := slices.Collect(Parameters(text).Items()); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	if got := Parameters("a=1;_raw;b=2").Without("_raw", "a"); got != "b=2" {
		t.Errorf("Without gave %q", got)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		_, _ = Parse("", now)
		_, _ = Parse("mine=1;_complete=2", now)
		Parameters("a=1;b=2").Get("b")
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestTimeRanges(t *testing.T) {
	for text, want := range map[string][2]string{
		"[now(-1.5h)..now()]":                         {"2027-01-02T10:30:00Z", "2027-01-02T12:00:00Z"},
		"]now(--1s)..now(1e3)[":                       {"2027-01-02T12:00:01.000000001Z", "2027-01-02T12:16:39.999999999Z"},
		"[2024-01-01..2024-01-02 00:00:00[":           {"2024-01-01T00:00:00Z", "2024-01-01T23:59:59.999999999Z"},
		"[2024-01-01T00:00:00+01:00;1d]":              {"2023-12-31T23:00:00Z", "2024-01-01T23:00:00Z"},
		"[1900-01-01..2016-12-31T23:59:60.5Z]":        {"1970-01-01T00:00:00Z", "2016-12-31T23:59:59.5Z"},
		"[now(-inf)..7301444418232385536/a1b2]":       {"1970-01-01T00:00:00Z", "2023-11-14T22:13:23.5Z"},
		"[2024-01-01T10:00..2024-01-01t10:00:01.25z]": {"2024-01-01T10:00:00Z", "2024-01-01T10:00:01.25Z"},
	} {
		span, err := ParseTimeRange(text, now)
		got := [2]string{span.From.UTC().Format(time.RFC3339Nano), span.To.UTC().Format(time.RFC3339Nano)}
		if err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"[..]", "]..[", "[..9999-01-01]"} {
		if span, err := ParseTimeRange(text, now); err != nil || span != (Span{To: hlc.MaxTime}) {
			t.Errorf("%s: got %v, %v; want all time", text, span, err)
		}
	}
	for _, text := range []string{"[now()..now(-1s)]", "[3000-01-01..]", "[..1969-01-01]", "]now()..now()]"} {
		if span, err := ParseTimeRange(text, now); err != nil || span.From <= span.To {
			t.Errorf("%s: got %v, %v; want an empty span", text, span, err)
		}
	}
	for _, text := range []string{
		"", "[]", "[;1h]", "[now();]", "[now..]", "[1h..]", "[now(1h4m)..]", "[now(5us)..]",
		"[now(s)..]", "[now(nan)..]", "[2024-01-01;-1d]", "[2024-02-30..]", "now()..",
	} {
		if _, err := ParseTimeRange(text, now); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// A sample must be inside a range whose ends are its own printed time, though
// a Time is finer than a nanosecond.
func TestPrintedTimeSelectsItsSample(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at := hlc.Time(random.Uint64() >> 1)
		text := at.UTC().Format(time.RFC3339Nano)
		for form, want := range map[string]bool{"[@..@]": true, "]@..]": false, "[..@[": false} {
			span, err := ParseTimeRange(strings.ReplaceAll(form, "@", text), now)
			if err != nil || span.Contains(at) != want {
				t.Fatalf("%s with %s (%d): %v, %v", form, text, at, span, err)
			}
		}
	}
}

func TestParse(t *testing.T) {
	all := Span{To: hlc.MaxTime}
	for text, want := range map[string]Options{
		"other=1;token=YQ==;flag;level=0.5": {},
		"_time=[..];_deletes":               {HasTime: true, Time: all, Deletes: true},
		"_at=now();_last=3":                 {HasAt: true, At: now, Last: 3},
		`_limit=5;_after="a;b";_after_time=7/1`: {
			Limit: 5, After: "a;b", AfterTime: hlc.Timestamp{Time: 7, ID: hlc.ID{1}},
		},
		"_after_time=now()":              {AfterTime: hlc.Timestamp{Time: now, ID: greatestID}},
		"_agg=mean;_every=1m;_field=a.b": {Agg: Mean, Every: time.Minute, Field: []string{"a", "b"}},
		"_complete=2":                    {Complete: 2},
		"_op=purge":                      {Op: Purge, Acks: 1},
		"_op=put;_acks=2;_ts=7/1":        {Op: Put, Acks: 2, Timestamp: hlc.Timestamp{Time: 7, ID: hlc.ID{1}}},
		`a.b <= 0.5;s=="1";s!=open;on==true`: {Filters: []Filter{
			{[]string{"a", "b"}, LessOrEqual, Literal{Kind: Number, Text: "0.5", Number: 0.5}},
			{[]string{"s"}, Equal, Literal{Kind: String, Text: "1"}},
			{[]string{"s"}, NotEqual, Literal{Kind: String, Text: "open"}},
			{[]string{"on"}, Equal, Literal{Kind: Bool, Text: "true", Bool: true}},
		}},
	} {
		if got, err := Parse(text, now); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"_time":                              "invalid time range",
		"_last=0":                            "at least 1",
		"_last>3":                            `single "="`,
		"_last=1&_limit=2":                   `separated by ";"`,
		"_limit=1;_limit=2":                  "twice",
		"_agg=median":                        "count, min",
		"_agg=sum;_every=0":                  "longer than zero",
		"_every=1m":                          "need _agg",
		"_deletes":                           "needs _time",
		"_at=now();_time=[..]":               "exclude",
		"_op=put;_last=1":                    "only _acks",
		"_acks=2":                            "add _op",
		"level<":                             "missing",
		"level<abc":                          "neither a number",
		"level==0,5":                         "neither a number",
		`s=="open`:                           "JSON string",
		"<3":                                 "invalid field",
		strings.Repeat("a<1;", MaxFilters+1): "at most",
	} {
		if _, err := Parse(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestManyPerKey(t *testing.T) {
	for text, want := range map[string]bool{
		"": false, "_time=[..]": true, "_last=2": true, "_time=[..];_last=1": false, "_at=now()": false,
		"_time=[..];_agg=max": false, "_agg=max;_every=1h": true,
	} {
		if o, err := Parse(text, now); err != nil || o.ManyPerKey() != want {
			t.Errorf("%s: got %v, %v", text, o.ManyPerKey(), err)
		}
	}
}
