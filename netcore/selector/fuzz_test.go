package selector

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/varve-io/varve/hlc"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "mine=1;_complete=2", "_time=[now(-1h);30m];_deletes", `state=="a;b\"";level<0.5`, `_after="k;1";_limit=10`,
		"_agg=mean;_every=1m;_field=a.b", "_op=put;_acks=2", "_op;_op=", " _last=1;_at=2027-01-02", `x=="open;_op=delete`, "_time=[;", "<",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) && text != "" {
			if o, err := Parse("_after="+Quote(text)+";_limit=1", now); err != nil || o.After != text || o.Limit != 1 {
				t.Fatalf("quoted, %q reads as %+v, %v", text, o, err)
			}
		}
		o, err := Parse(text, now)
		if err != nil {
			if !reflect.DeepEqual(o, Options{}) {
				t.Fatalf("%q gave %+v beside %v", text, o, err)
			}
			return
		}
		// A query with _op skips the filters for reads, so it must never be one.
		p := Parameters(text)
		if p.Has("_op") && o.Op == Read || p.Has("_complete") && o.Complete < 1 || o.Op != Read && o.Selects() ||
			o.Limit < 0 || o.Last < 0 || o.Acks < 0 || o.Every < 0 || len(o.Filters) > MaxFilters {
			t.Fatalf("%q gave %+v", text, o)
		}
	})
}

func FuzzTimeRange(f *testing.F) {
	for _, seed := range [][2]string{
		{"now(-1h)", "now()"}, {"2027-01-02", "2027-01-02T15:04:05.5+01:00"}, {"1969-12-31", "9999-01-01"}, {"now(1e300w)", "now(-1e300w)"},
		{"7726036829467510784/a1b2", "2016-12-31 23:59:60z"}, {"1970-01-01", "now(0.001u)"}, {"", "90m"}, {"now(", ".."},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, start, end string) {
		_, _ = ParseTimeRange(start, now) // which may be anything
		_, _ = ParseTimeRange("["+start+";"+end+"]", now)
		_, startErr := ParseTime(start, now)
		last, endErr := ParseTime(end, now)
		closed, closedErr := ParseTimeRange("["+start+".."+end+"]", now)
		open, openErr := ParseTimeRange("]"+start+".."+end+"[", now)
		if (closedErr == nil) != (openErr == nil) || startErr == nil && endErr == nil && closedErr != nil {
			t.Fatalf("%q to %q: %v, and without its ends %v", start, end, closedErr, openErr)
		}
		for _, edge := range []hlc.Time{open.From, open.To} {
			if openErr == nil && open.Contains(edge) && !closed.Contains(edge) {
				t.Fatalf("%q to %q: %v is not within %v", start, end, open, closed)
			}
		}
		if startErr == nil && endErr == nil && closed != emptySpan && closed.To != last {
			t.Fatalf("%q to %q ends at %v, not %v", start, end, closed.To, last)
		}
	})
}
