package tree

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzDocuments requires that JSON reads as encoding/json reads it, and that
// whatever JSON5 or YAML is accepted can be written as JSON and read back.
func FuzzDocuments(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e3,true,null,"\u00e9\ud83d\ude00\n"],"b":{}}`,
		"// note\r\n{größe: +0x10, 'b': [.5, 5., -0,], /* x */ c: 'it\\'s \\x41\\\non',}",
		"base: &b {x: 1, y: 007}\nuse:\n  <<: *b\n  x: True\nlist: [~, 2.5, !!int 3]\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		if n, err := ParseYAML(text, "f"); err == nil {
			checkReadsBack(t, text, n)
		}
		var want, got any
		isJSON := json.Unmarshal([]byte(text), &want) == nil
		n, err := ParseJSON5(text, "f")
		if err != nil {
			if isJSON && strings.Contains(err.Error(), "syntax error") {
				t.Fatalf("%q is JSON: %v", text, err)
			}
			return
		}
		checkReadsBack(t, text, n)
		if isJSON && (json.Unmarshal(n.JSON(), &got) != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("%q reads as %v, want %v", text, got, want)
		}
	})
}

func checkReadsBack(t *testing.T, text string, n *Node) {
	t.Helper()
	again, err := ParseJSON5(string(n.JSON()), "f")
	if err != nil || !bytes.Equal(again.JSON(), n.JSON()) {
		t.Fatalf("%q became %s, which does not read back: %v", text, n.JSON(), err)
	}
}
