package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func sampleResults() results {
	r := results{}
	r.add("memory-get", varve, figure{Value: 90e3, CPU: 2e-6}, figure{Value: 110e3, CPU: 2e-6}, figure{Value: 100e3, CPU: 2e-6})
	r.add("memory-get", zenohd, figure{Value: 80e3, CPU: 8e-6})
	r.add("large-restart", varve, figure{Value: 0.25})
	r.add("large-restart", zenohd, figure{Value: 30, Note: "cut off"})
	r.add("archive-ingest-peak", varve, figure{Value: 600 << 20})
	r.add("disk-rewrite", varve, figure{Value: 1e6})
	return r
}

func TestTableJudgesEachTarget(t *testing.T) {
	table := markdown(sampleResults())
	for _, want := range []string{
		"| 100k/s ±10% | zenohd: 80.0k/s | **1.25x** | 2.00 µs / 8.00 µs (4.00x) |  | 2x: **missed**; CPU 3x: met |",
		"| 250 ms | zenohd: 30.0 s | **120x** |  |  | 50x: met | zenohd: cut off |",
		"| 600 MiB |  |  |  |  | 512 MiB: **missed** |",
		"| 1.00M/s |  |  |  |  | 8x: not measured |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
}

func TestPageKeepsItsOwnText(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(page, []byte("above\n<!-- results -->\nstale\n<!-- end of results -->\nbelow\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := writePage(page, sampleResults()); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(page)
	text := string(content)
	if !strings.HasPrefix(text, "above\n") || !strings.HasSuffix(text, "below\n") || strings.Contains(text, "stale") || !strings.Contains(text, "120x") {
		t.Errorf("the page is now:\n%s", text)
	}
	picture, _ := os.ReadFile(strings.TrimSuffix(page, "md") + "svg")
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(picture, &svg); err != nil || svg.Texts[len(svg.Texts)-1] != "120x" {
		t.Errorf("the chart (%v) is:\n%s", err, picture)
	}
}

func TestRowNamesAreUnique(t *testing.T) {
	seen := map[string]bool{}
	for _, r := range allRows() {
		if seen[r.name] {
			t.Errorf("two rows are named %s", r.name)
		}
		seen[r.name] = true
	}
}
