package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func importText(t *testing.T, s *testkit.Server, text string) testkit.Result {
	t.Helper()
	command := s.Command("import", "-")
	command.Stdin = strings.NewReader(text)
	return testkit.Run(t, command)
}

// An edited row keeps its timestamp, so a storage would take it for a repeat.
func TestAnEditOfAnExportIsNotPassedOverInSilence(t *testing.T) {
	s := testkit.Serve(t, "--store", "a/**")
	s.CLI("put", "a/1", "old")
	exported := s.CLI("export", "a/**").Stdout
	stamp := strings.Split(exported, `"`)[15]
	for _, text := range []string{exported, "key,value,timestamp\na/1,old," + stamp + "\n"} {
		if result := importText(t, s, text); result.Code != 0 {
			t.Errorf("%s: %s", text, result.Stderr)
		}
		edited := strings.Replace(text, "old", "new", 1)
		if result := importText(t, s, edited); result.Code != 1 || !strings.Contains(result.Stderr, "a/1 holds another value") {
			t.Errorf("%s: status %d, %s", edited, result.Code, result.Stderr)
		}
	}
}

func TestAnImportStopsWhereItCannotCompare(t *testing.T) {
	s := testkit.Serve(t, "--store", "a/**")
	down := testkit.StockClient(t, s.Endpoint)
	refusal := testkit.Reply{IsError: true, Sample: testkit.Sample{Payload: []byte("varve: unavailable: the volume is down")}}
	down.Answer(testkit.Queryable{Key: "a/**", Replies: []testkit.Reply{refusal}})
	testkit.EventuallyEqual(t, 1, func() int { return s.CLI("get", "a/1").Code })
	result := importText(t, s, "key,value,timestamp\na/1,new,2026-01-01T00:00:00Z\n")
	if result.Code != 1 || !strings.Contains(result.Stderr, "a/1 could not be compared") {
		t.Errorf("status %d, %s", result.Code, result.Stderr)
	}
}

func TestAHistoryIsNeitherDoubledNorEditedInSilence(t *testing.T) {
	s := testkit.Serve(t, "--store", "a/**", "--history")
	importText(t, s, "key,value,kind\na/1,first,\na/1,,delete\na/1,second,\na/1,third,\n")
	want := s.CLI("export", "a/**", "--history").Stdout
	for _, format := range []string{"jsonl", "csv"} {
		exported := s.CLI("export", "a/**", "--history", "--format", format).Stdout
		if result := importText(t, s, exported+exported); result.Code != 0 { // as from two storages
			t.Errorf("%s: %s", format, result.Stderr)
		}
		if result := importText(t, s, strings.Replace(exported, "first", "edited", 1)); result.Code != 1 {
			t.Errorf("an edit in %s: status %d, %s", format, result.Code, result.Stderr)
		}
		if got := s.CLI("export", "a/**", "--history").Stdout; got != want || strings.Count(got, "\n") != 4 {
			t.Errorf("after %s the history is\n%swant\n%s", format, got, want)
		}
	}
}

func TestAnEditIsFoundAmongManyNewKeys(t *testing.T) {
	var rows strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&rows, "a/%03d,new,2020-01-01\n", i)
	}
	for _, key := range []string{"a/000", "a/500", "a/999"} {
		s := testkit.Serve(t, "--store", "a/**")
		s.CLI("put", key, "old", "--timestamp", "2020-01-01T00:00:00Z")
		if result := importText(t, s, "key,value,timestamp\n"+rows.String()); result.Code != 1 || !strings.Contains(result.Stderr, key) {
			t.Errorf("%s: status %d, %s", key, result.Code, result.Stderr)
		}
	}
}

func TestTwoValuesForOneTimeStopAnImport(t *testing.T) {
	s := testkit.Serve(t, "--store", "a/**", "--history")
	for _, text := range []string{
		"key,value,timestamp\na/1,x,2020-01-01\na/1,y,2020-01-02\na/1,z,2020-01-01\n",
		`{"key":"a/1","value":1,"timestamp":"2020-01-01T00:00:00Z"}` + "\n" + `{"key":"a/1","value":2,"timestamp":"2020-01-01T00:00:00Z"}`,
	} {
		if result := importText(t, s, text); result.Code != 1 || !strings.Contains(result.Stderr, "2020-01-01T00:00:00Z") {
			t.Errorf("%s: status %d, %s", text, result.Code, result.Stderr)
		}
	}
	if stored := s.CLI("get", "a/**").Stdout; stored != "" {
		t.Errorf("stored %s", stored)
	}
}

func TestRowsFarApartThatClashStopAnImportBeforeItWrites(t *testing.T) {
	s := testkit.Serve(t, "--store", "a/**", "--history")
	for _, c := range []struct {
		rows   int
		filler func(i int) string
	}{
		{40_000, func(i int) string { return fmt.Sprint("a/1,y,", 1_600_000_000+i) }},
		{270_000, func(i int) string { return fmt.Sprint("a/k", i, ",y,2020-01-01") }}, // more keys than are remembered
	} {
		lines := []string{"key,value,timestamp", "a/1,x,2020-01-01"}
		for i := range c.rows {
			lines = append(lines, c.filler(i))
		}
		file := filepath.Join(t.TempDir(), "rows.csv")
		must.Pass(t, os.WriteFile(file, []byte(strings.Join(append(lines, "a/1,z,2020-01-01"), "\n")), 0o600))
		result := testkit.Run(t, s.Command("import", file))
		if result.Code != 1 || !strings.Contains(result.Stderr, fmt.Sprint("lines 2 and ", c.rows+3)) || s.CLI("get", "a/**").Stdout != "" {
			t.Errorf("status %d, %s", result.Code, result.Stderr)
		}
	}
}
