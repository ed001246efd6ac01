package keyexpr

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAgreesWithZenoh(t *testing.T) {
	var vectors struct {
		Canonize []struct {
			Input   string
			IsCanon bool `json:"is_canon"`
			Canon   string
		}
		Relations []struct {
			A, B       string
			Intersects bool
			AB         bool `json:"a_includes_b"`
			BA         bool `json:"b_includes_a"`
		}
	}
	data, err := os.ReadFile("testdata/keyexpr.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors.Relations) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for _, v := range vectors.Canonize {
		if err := Validate(v.Input); (err == nil) != v.IsCanon {
			t.Errorf("Validate(%q) = %v", v.Input, err)
		}
		if got, err := Canonize(v.Input); got != v.Canon {
			t.Errorf("Canonize(%q) = %q, %v; want %q", v.Input, got, err, v.Canon)
		}
	}
	for _, v := range vectors.Relations {
		got := [...]bool{Intersects(v.A, v.B), Intersects(v.B, v.A), Includes(v.A, v.B), Includes(v.B, v.A)}
		if want := [...]bool{v.Intersects, v.Intersects, v.AB, v.BA}; got != want {
			t.Errorf("%q and %q: got %v, want %v", v.A, v.B, got, want)
		}
	}
}

// walk is the definition of both relations, by plain recursion, over chunks or bytes.
func walk(a, b []string, star string, both bool, heads func(a, b string) bool) bool {
	absorbs := func(a, b []string) bool { return len(b) > 0 && a[0] == star && (star != "**" || b[0][0] != '@') }
	recurse := func(a, b []string) bool { return walk(a, b, star, both, heads) }
	switch {
	case len(a) > 0 && a[0] == star && (recurse(a[1:], b) || absorbs(a, b) && recurse(a, b[1:])):
		return true
	case both && len(b) > 0 && b[0] == star && (recurse(a, b[1:]) || absorbs(b, a) && recurse(a[1:], b)):
		return true
	case len(a) == 0 || len(b) == 0:
		return len(a) == len(b)
	}
	return a[0] != star && b[0] != star && heads(a[0], b[0]) && recurse(a[1:], b[1:])
}

func slowly(a, b string, both bool) bool {
	letters := func(chunk string) []string { return strings.Split(strings.ReplaceAll(chunk, "$*", "*"), "") }
	return walk(strings.Split(a, "/"), strings.Split(b, "/"), "**", both, func(a, b string) bool {
		return a == b || a[0] != '@' && b[0] != '@' && walk(letters(a), letters(b), "*", both, func(a, b string) bool { return a == b })
	})
}

func randomExpr(rng *rand.Rand) string {
	choices := []string{"a", "a", "b", "ab", "aba", "*", "**", "**", "@v", "@v$*", "a$*", "$*a", "$*b$*", "a$*b$*a"}
	chunks := make([]string, 1+rng.IntN(5))
	for i := range chunks {
		chunks[i] = choices[rng.IntN(len(choices))]
	}
	expr, _ := Canonize(strings.Join(chunks, "/"))
	return expr
}

func TestAgreesWithTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		a, b := randomExpr(rng), randomExpr(rng)
		if Intersects(a, b) != slowly(a, b, true) || Includes(a, b) != slowly(a, b, false) {
			t.Fatalf("%q and %q: intersects %v, includes %v", a, b, Intersects(a, b), Includes(a, b))
		}
	}
}

func TestTreeAgreesWithALinearScan(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var tree Tree[int]
	model := map[string]int{}
	for i := range 3000 {
		expr := randomExpr(rng)
		want, present := model[expr]
		if got, ok := tree.Get(expr); got != want || ok != present {
			t.Fatalf("Get(%q) = %d, %v", expr, got, ok)
		}
		if rng.IntN(3) > 0 {
			tree.Set(expr, i)
			model[expr] = i
		} else if delete(model, expr); tree.Delete(expr) != present {
			t.Fatalf("Delete(%q) is wrong", expr)
		}
		query := randomExpr(rng)
		if i%100 == 0 {
			query = strings.Repeat("a/", 58+i/100%8) + query
		}
		var found, expected []string
		tree.Intersecting(query, func(expr string, _ int) bool { found = append(found, expr); return true })
		for expr := range model {
			if Intersects(expr, query) {
				expected = append(expected, expr)
			}
		}
		slices.Sort(found)
		if slices.Sort(expected); !slices.Equal(found, expected) {
			t.Fatalf("%q found %q, want %q", query, found, expected)
		}
	}
	if !maps.Equal(maps.Collect(tree.All()), model) || tree.Len() != len(model) {
		t.Error("the tree's contents differ")
	}
	for expr := range model {
		tree.Delete(expr)
	}
	if tree.root.literal != nil || tree.root.hasWildChild() {
		t.Error("an emptied tree keeps nodes")
	}
}

func TestKeysOfAZoneMatchAlike(t *testing.T) {
	rng, zones := rand.New(rand.NewPCG(5, 6)), 0
	for range 20_000 {
		var tree Tree[bool]
		for range rng.IntN(3) {
			tree.Set(randomExpr(rng), true)
		}
		key := randomExpr(rng)
		zone, found := tree.ZoneOf(key)
		for range 10 {
			if other := string(zone) + randomExpr(rng); found && zone.Contains(other) {
				zones++
				for expr := range tree.All() {
					if Intersects(expr, key) != Intersects(expr, other) {
						t.Fatalf("%q and %q are in the zone %q, and differ on %q", key, other, zone, expr)
					}
				}
			}
		}
	}
	if zones < 1000 {
		t.Errorf("only %d keys were compared", zones)
	}
}

func TestManyWildcardsFinish(t *testing.T) {
	pattern, key := strings.Repeat("**/a/", 30)+"b", strings.Repeat("a/", 60)+"c"
	var tree Tree[bool]
	tree.Set(pattern, true)
	tree.Intersecting(key, func(string, bool) bool { t.Error("the tree matched"); return true })
	if Intersects(pattern, key) || Intersects(pattern, "**/"+key) || Includes(strings.Repeat("$*a", 200)+"b", strings.Repeat("a", 500)) {
		t.Error("matched")
	}
}

func TestTheWorkOfAMatchIsBounded(t *testing.T) {
	longest := strings.Repeat("a/", MaxLen/2) + "c"
	floating := func(chunks int) string { return "x/**/" + strings.Repeat("a/", chunks-1) + "b" }
	for expr, valid := range map[string]bool{longest: true, longest + "c": false, floating(maxFloating): true, floating(maxFloating + 1): false} {
		if err := Validate(expr); (err == nil) != valid {
			t.Errorf("%.20s of %d bytes: %v", expr, len(expr), err)
		}
	}
	steps := 0
	if glob(floating(maxFloating)[2:], longest, func(p, t string) bool { steps++; return p == t }) || steps > maxFloating*MaxLen/2 {
		t.Errorf("%d steps", steps)
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	var tree Tree[int]
	tree.Set("a/**/c$*", 1)
	found := 0
	allocs := testing.AllocsPerRun(10, func() {
		if Validate("a/*/c$*d") == nil && Intersects("a/**/c$*", "*/b/**") && Includes("a/**/c$*", "a/b/cd") {
			tree.Intersecting("a/b/cd", func(string, int) bool { found++; return true })
		}
	})
	if allocs != 0 || found == 0 {
		t.Errorf("%v allocations, %d matches", allocs, found)
	}
}
