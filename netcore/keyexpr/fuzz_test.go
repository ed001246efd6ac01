package keyexpr

import (
	"strings"
	"testing"
)

func FuzzRelations(f *testing.F) {
	for _, seed := range [][2]string{
		{"a/b", "a/*"}, {"**/**/*", "a/**/b"}, {"a$*$*b/$*", "ab/c"}, {"@t/**", "**"}, {"*/@t$*/k", "é/@t$*/**"},
		{"a$*b", "$*ab$*"}, {"a//b", "/"}, {"a*", "$"}, {"k?x", "\xff"}, {"", "**/a/**/a"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		a, b := canonOf(t, first), canonOf(t, second)
		if a == "" || b == "" {
			return
		}
		intersects, includes := Intersects(a, b), Includes(a, b)
		var tree Tree[bool]
		tree.Set(a, true)
		found := false
		tree.Intersecting(b, func(string, bool) bool { found = true; return true })
		if intersects != Intersects(b, a) || intersects != found || includes && !intersects {
			t.Fatalf("%q and %q: intersects %v, includes %v, the tree finds %v", a, b, intersects, includes, found)
		}
		// The definition takes exponential time.
		if len(a+b) <= 40 && strings.Count(a+b, "*") <= 8 && (intersects != slowly(a, b, true) || includes != slowly(a, b, false)) {
			t.Fatalf("%q and %q: intersects %v and includes %v, against the definition", a, b, intersects, includes)
		}
	})
}

// canonOf returns "" for text that is no key expression.
func canonOf(t *testing.T, text string) string {
	canon, _ := Canonize(text)
	valid := Validate(text) == nil
	if valid != (fault(text) == "") || valid != (canon == text && text != "") {
		t.Fatalf("%q: valid %v, with the fault %q and the canonical form %q", text, valid, fault(text), canon)
	}
	if again, _ := Canonize(canon); again != canon {
		t.Fatalf("%q becomes %q, and then %q", text, canon, again)
	}
	return canon
}
