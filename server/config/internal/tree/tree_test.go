package tree

import (
	"strings"
	"testing"
)

func TestJSON5(t *testing.T) {
	const text = "// note\r\n{ größe: +0x10, 'b': [.5, 5., 1e3, -0, null, true,], /* x\n */\n" +
		`"c": 'it\'s \x41\u00e9\ud83d\ude00 \` + "\n" + `on', big: 18446744073709551615, }`
	n, err := ParseJSON5(text, "f")
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"b":[0.5,5,1000,-0,null,true],"big":18446744073709551615,"c":"it's Aé😀 on","größe":16}`
	if got := string(n.JSON()); got != want {
		t.Errorf("got %s", got)
	}
	if at := n.Get("big").At.String(); at != "f:5" {
		t.Errorf("big is at %s", at)
	}
}

func TestFaultsNameTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"{\na: 1\nb: 2}":            `f:3: syntax error: want "," or "}"`,
		"{\npassword: hunter2}":     "f:2: syntax error: want a value",
		"{\npassword: \"hunter2\n}": "f:2: syntax error: want a value",
		"{a: 1,\na: 2}":             `f:2: the key "a" is given twice (first at f:1)`,
		`{dir: "C:\Data"}`:          "write a backslash as",
		"{a: [1,":                   "the text ends",
		"{} {}":                     "nothing after",
		"{/* a":                     "*/",
		strings.Repeat("[", 100):    "nested more than",
	} {
		_, err := ParseJSON5(text, "f")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestYAML(t *testing.T) {
	n, err := ParseYAML("base: &b {x: 1, y: 007}\nuse:\n  <<: *b\n  x: True\nlist: [~, 2.5]\n", "f")
	if err != nil {
		t.Fatal(err)
	}
	if got := string(n.JSON("base")); got != `{"list":[null,2.5],"use":{"x":true,"y":"007"}}` {
		t.Errorf("got %s", got)
	}
	for text, want := range map[string]string{
		"a: 1\na: 2\n":      "twice",
		"a: 1\nb: c: d\n":   "2",
		"a: 1\n---\nb: 2\n": "more after",
		"a: &a [*a]\n":      "levels",
	} {
		if _, err := ParseYAML(text, "f"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestWithLeavesTheOriginal(t *testing.T) {
	n := From(map[string]any{"a": map[string]int{"b": 1}}, "f")
	edited := n.With([]string{"a", "c", "d"}, From(2, "f")).With([]string{"a", "b"}, nil).With([]string{"x", "y"}, nil)
	if got := string(n.JSON()) + string(edited.JSON()); got != `{"a":{"b":1}}{"a":{"c":{"d":2}}}` {
		t.Errorf("got %s", got)
	}
}
