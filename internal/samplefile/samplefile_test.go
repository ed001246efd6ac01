package samplefile

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// read makes the two passes of an import.
func read(text string, opts Options) (samples []netcore.Sample, err error) {
	first := NewReader(strings.NewReader(text), opts)
	if err := first.Check(func(*netcore.Sample, int) error { return nil }); err != nil {
		return nil, err
	}
	err = NewReader(strings.NewReader(text), first.Options).Each(func(s *netcore.Sample, _ int) error {
		samples = append(samples, *s.Clone())
		return nil
	})
	return samples, err
}

func show(samples []netcore.Sample) (text string) {
	for _, s := range samples {
		text += fmt.Sprintf("%s=%s@%s ", s.Key, s.Payload, s.Timestamp.Time.UTC().Format("0102T15:04:05"))
	}
	return text
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "key,value,timestamp\na/b,21.5,2024-02-01T15:04:05Z\nc,é,2024-02-13T00:00:00Z\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for _, text := range []string{
		clean, utf16, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, ",", ", "),
		"sep=;\nA \"title\";;\n;;\n Key ;VALUE;Time Stamp;\na/b;21,5;01.02.2024 15:04:05;\n;;;\n\nc;é;13.02.24;",
		"id,Timestamp,value,key\n1,2/1/2024 3:04:05 PM,21.5,a/b\nid,Timestamp,value,key\n2,2/13/2024,é,c\n",
		"key,value,time\na/b,21.5,\"Feb 1, 2024 16:04:05 +01:00\"\nc,é,13-Feb-24\n",
		"key,value,timestamp\na/b,21.5,1706799845000\nc,é,2024-02-13 00:00 UTC\n",
		"key,value,timestamp\na/b,21.5,20240201t150405z\nc,é,2024-02-13T00:00:00Z/a1\n",
	} {
		got, err := read(text, Options{})
		if want := "a/b=21.5@0201T15:04:05 c=é@0213T00:00:00 "; err != nil || show(got) != want {
			t.Errorf("%q: got %s, %v", text, show(got), err)
		}
	}
}

func TestBadRowsNameTheirLine(t *testing.T) {
	const head = "title\nkey,value,timestamp\nok,\"two\nlines\",\n"
	for text, want := range map[string]string{
		head + "a,1,01/02/2024":                             "line 5: 01/02/2024 may be day first",
		head + "a,1,13/01/2024\na,1,01/13/2024":             "line 6: 01/13/2024 has its day and month",
		head + "a,1,45000":                                  "line 5: cannot read the time",
		head + "a,1,1/2":                                    "line 5: cannot read the time",
		head + "a,1,1960-01-01":                             "outside the years",
		head + "a,1,2024-01-01 10:00\na,2,2024-01-01 10:00": "line 6: line 5 gives a another value",
		head + "a,1,,x":                                     "line 5: the row has 4 cells",
		head + "a":                                          "line 5: the row has too few",
		head + "a/**,1":                                     "line 5: the key \"a/**\" has a wildcard",
		head + "a,\"open\nb,2":                              "line 5: extraneous or missing",
		head + "a,caf\xe9":                                  "line 5: the text is not UTF-8",
		"key;value\na;1,234":                                "line 2: the comma in 1,234",
		"key,value,Time (UTC)\na,1,2024-01-01":              `name it "timestamp"`,
		"key,value\na/b,1\nTotal,1":                         "line 3: \"Total\" looks like a sum",
		"a,1\nb,2":                                          "no header",
		`{"key":"a","value":1}` + "\n" + `{"key":"b"`:       "line 2: want one whole JSON object",
		`{"key":"a","value":2,"value_base64":"IDE=","encoding":"application/json"}`: `line 1: "value" and "value_base64" differ`,
		`{"key":"a","value":1,"time":"x"}`:                                          `line 1: "time"`,
	} {
		if _, err := read(text, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestGroupedNumbers(t *testing.T) {
	got, err := read("key;value\na;1.234,5\nb;\u22121\u00a0234,5\nc;1,234\nd;1,2,3", Options{})
	if want := "a=1234.5 b=-1234.5 c=1.234 d=1,2,3 "; err != nil || strings.ReplaceAll(show(got), "@0101T00:00:00", "") != want {
		t.Errorf("got %s, %v", show(got), err)
	}
}

func TestOptions(t *testing.T) {
	got, err := read("key;value;timestamp\na;1,234;01/02/2024 01:00", Options{DateOrder: "mdy", Decimal: "keep", Zone: time.FixedZone("", 3600)})
	if err != nil || show(got) != "a=1,234@0102T00:00:00 " {
		t.Errorf("got %s, %v", show(got), err)
	}
}

var payloads = []string{"", "null", " null", `"text"`, `{"a": 1}`, `{"a":"b c"}`, "=1+1", "'=1", "-5", "'-5", "a\r\nb", "\xff\x00", "é,\"\n", " x ", "1,5", "\u009b2J"}

func TestJSONLinesLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string { return payloads[random.IntN(len(payloads))] }
	var want []netcore.Sample
	var file bytes.Buffer
	w := NewJSONWriter(&file)
	for range 3000 {
		s := netcore.Sample{Key: `é/"k"`, Timestamp: hlc.Timestamp{Time: hlc.Time(random.Uint64()), ID: hlc.ID{7, 1}}}
		s.Payload = []byte(text())
		s.Encoding.ID = []uint16{0, 1, 4, 5, 9999, 0xffff}[random.IntN(6)]
		switch random.IntN(6) {
		case 0:
			s.Encoding.Schema = []string{"text/plain", text()}[random.IntN(2)]
		case 1:
			s.Attachment = append([]byte{}, text()...)
		case 2:
			s.Source = netcore.Source{ID: hlc.ID{3}, Entity: random.Uint32(), Sequence: random.Uint32()}
		case 3:
			s.Kind, s.Payload, s.Encoding = netcore.Delete, nil, netcore.Encoding{}
		}
		if err := w.Write(&s); err != nil {
			t.Fatal(err)
		}
		want = append(want, s)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	got, err := read(file.String(), Options{})
	if err != nil || len(got) != len(want) {
		t.Fatalf("%d samples, %v", len(got), err)
	}
	for i := range want {
		if bytes.Equal(got[i].Payload, want[i].Payload) {
			got[i].Payload = want[i].Payload
		}
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("got %+v, want %+v", got[i], want[i])
		}
	}
}

func TestCSVNeutralisesFormulasAndReadsThemBack(t *testing.T) {
	var file bytes.Buffer
	w := NewCSVWriter(&file)
	for _, payload := range payloads {
		if err := w.Write(&netcore.Sample{Key: "@tenant/k", Payload: []byte(payload)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil || !strings.Contains(file.String(), "\n'@tenant/k,'=1+1,") || !strings.Contains(file.String(), ",-5,") {
		t.Fatalf("%v:\n%s", err, &file)
	}
	got, err := read(file.String(), Options{})
	if err != nil || len(got) != len(payloads) {
		t.Fatalf("%d samples, %v", len(got), err)
	}
	for i, payload := range payloads {
		if string(got[i].Payload) != payload || got[i].Key != "@tenant/k" {
			t.Errorf("%q came back as %q on %s", payload, got[i].Payload, got[i].Key)
		}
	}
}

func TestCSVKeepsOddKeysAndEncodingsAsText(t *testing.T) {
	for _, name := range []string{"a/b ", " a", "a\u00a0", "a\r\nb", "\x1b[2J", "a\u009b2J", " =1"} {
		want := netcore.Sample{Key: name, Payload: []byte(name), Encoding: netcore.Encoding{ID: 4, Schema: name + "\xff"}}
		var file bytes.Buffer
		w := NewCSVWriter(&file)
		if err := errors.Join(w.Write(&want), w.Flush()); err != nil || strings.ContainsAny(file.String(), "\x1b\u009b") {
			t.Errorf("%v: %q", err, &file)
		}
		if got, err := read(file.String(), Options{}); err != nil || !reflect.DeepEqual(got, []netcore.Sample{want}) {
			t.Errorf("%q came back as %+v, %v", name, got, err)
		}
	}
}

func TestAnExactPayloadMayHaveItsValueRewritten(t *testing.T) {
	const exact = `{"key":"k","encoding":"application/json","value_base64":"eyJiIjogMS4wLCAiYSI6IDJ9"`
	for _, rest := range []string{`}`, `,"value":{"a":2,"b":1}}`} {
		if got, err := read(exact+rest, Options{}); err != nil || string(got[0].Payload) != `{"b": 1.0, "a": 2}` {
			t.Errorf("%s: %s, %v", rest, show(got), err)
		}
	}
}
