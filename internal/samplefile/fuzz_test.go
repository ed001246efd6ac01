package samplefile

import (
	"bytes"
	"testing"
)

// FuzzImport requires that whatever is read can be exported, and read again.
func FuzzImport(f *testing.F) {
	for _, text := range []string{
		"key,value,timestamp\na/b,21.5,2024-02-01T15:04:05Z\nc,é,\n",
		"sep=;\rA title\r Key ;VALUE;Time Stamp\ra/b;21,5;13.02.2024 15:04:05\r;;\r",
		"\xff\xfek\x00e\x00y\x00\t\x00v\x00a\x00l\x00u\x00e\x00\n\x00a\x00\t\x001\x00",
		"key,value,kind,encoding,ts\n'@a,/wA=,put-base64,image/png,1706799845000\nb,,delete,,\"Feb 1, 2024 4:04 PM\"\n",
		`{"key":"a","value":{"x":[1]},"timestamp":"2024-02-13T00:00:00Z/a1"}` + "\n" + `{"key":"b","kind":"delete"}`,
		`{"key":"a","value_base64":"/w==","encoding_id":9999,"schema_base64":"eA==","attachment_base64":"","source":{"id":"3","entity":1,"sequence":2}}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		samples, err := read(text, Options{})
		if err != nil {
			return
		}
		var export bytes.Buffer
		w := NewJSONWriter(&export)
		for i := range samples {
			if err := w.Write(&samples[i]); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		again, err := read(export.String(), Options{})
		if err != nil || len(again) != len(samples) {
			t.Fatalf("%d of %d samples, %v, from\n%s", len(again), len(samples), err, &export)
		}
		for i, want := range samples {
			if got := again[i]; got.Key != want.Key || got.Kind != want.Kind || got.Timestamp != want.Timestamp ||
				got.Encoding != want.Encoding || !bytes.Equal(got.Payload, want.Payload) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})
}
