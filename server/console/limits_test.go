package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestWhatAPageTakesIsBounded(t *testing.T) {
	s := testkit.Serve(t, "--store", "v/**", "--volume", "memory")
	for i := range 49 {
		store(t, s, text(fmt.Sprintf("v/%d/%d", i/47, i), strings.Repeat("x", 1<<20)))
	}
	b := openConsole(t, s, "")
	const prelude = `(async () => {
		const load = (name) => import(new URL(name + ".js", document.querySelector("script[type=module]").src));
		const [api, series, value, write] = await Promise.all(["api", "series", "value", "write"].map(load));
		const sample = (text) => ({ text, payload: new TextEncoder().encode(text) }), letters = (n) => sample("x".repeat(n));
		const noted = (sample, form) => Boolean(value.renderValue(sample, form)[1]);
		const numbers = (n) => Object.fromEntries(Array.from({ length: n }, (_, i) => ["f" + i, i]));
		const n = %s;
		return `
	for cut, edge := range map[string][2]any{
		`noted(letters(n), "Text")`:                           {256 << 10, 256<<10 + 1},
		`noted(letters(n), "Hex")`:                            {16 << 10, 16<<10 + 1},
		`noted(sample("[" + Array(n).fill(0) + "]"), "JSON")`: {9_999, 10_000}, // with commas and brackets, 20,001 tokens
		`write.editableText(letters(n)) === null`:             {256 << 10, 256<<10 + 1},
		`series.numericFields(numbers(n)).length < n`:         {64, 65},
		`(await api.query(n)).cut`:                            {"v/0/*", "v/**"},
	} {
		if at, past := eval[bool](b, prelude+cut+"})()", edge[0]), eval[bool](b, prelude+cut+"})()", edge[1]); at || !past {
			t.Errorf("%s is %v for %v, and %v for %v", cut, at, edge[0], past, edge[1])
		}
	}
}
