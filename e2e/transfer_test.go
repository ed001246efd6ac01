package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// archive starts a node with a history that has every kind of event.
func archive(t *testing.T, flags ...string) *testkit.Server {
	t.Helper()
	s := testkit.Serve(t, append(flags, "--store", "a/**", "--store", "b/**", "--history")...)
	var rows strings.Builder
	rows.WriteString("key,value,timestamp\n")
	for i := range 60000 {
		fmt.Fprintf(&rows, "%c/%d,%d,%d\n", "ab"[i%2], i%100, i, 1700000000+i)
	}
	succeeds(t, s.CLI("import", putFile(t, filepath.Join(t.TempDir(), "rows.csv"), rows.String())))
	stock := testkit.StockClient(t, s.Endpoint)
	stock.Send(
		testkit.Sample{Key: "a/raw", Payload: []byte{0, 255}, Encoding: "text/plain;x", Attachment: []byte{}, Source: &testkit.Source{Sequence: 7}},
		testkit.Sample{Key: "a/2", Delete: true},
		testkit.Sample{Key: "b/1$*", Delete: true},
	)
	stock.Sync()
	testkit.EventuallyEqual(t, "", func() string { return succeeds(t, s.CLI("get", "b/11")) })
	return s
}

func exportAll(t *testing.T, s *testkit.Server) string {
	t.Helper()
	return succeeds(t, s.CLI("export", "a/**", "--history")) + succeeds(t, s.CLI("export", "b/**", "--history"))
}

func sameText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %d lines, want %d, or they differ:\n%.500s", strings.Count(got, "\n"), strings.Count(want, "\n"), got)
	}
}

func TestExportThenImportLosesNothing(t *testing.T) {
	t.Parallel()
	want := exportAll(t, archive(t))
	mentions(t, want, `"attachment_base64":""`, `"sequence":7`, `"kind":"delete"`)
	file := putFile(t, filepath.Join(t.TempDir(), "all.jsonl"), want)
	target := testkit.Serve(t, "--store", "**", "--history")
	for range 2 {
		succeeds(t, target.CLI("import", file))
		sameText(t, exportAll(t, target), want)
	}
}

func TestImportIsCheckedFirstAndSafeToRepeat(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history")
	file := filepath.Join(t.TempDir(), "rows.csv")
	fails(t, s.CLI("import", putFile(t, file, "key,value\na/1,x\na//2,y\n")), 1, "rows.csv: line 3", "Nothing was imported")
	fails(t, s.CLI("import", putFile(t, file, "key,value,timestamp\na/1,x,2099-01-01\n")), 1, "line 2", "future")
	fails(t, s.CLI("import", putFile(t, file, "key,value\nelsewhere,x\n")), 1, "elsewhere")
	equal(t, succeeds(t, s.CLI("get", "**")), "")
	for range 2 {
		succeeds(t, s.CLI("import", putFile(t, file, "Key;Value\r\na/1;x\r\na/2;y\r\na/1;z\r\n")))
		equal(t, succeeds(t, s.CLI("get", "a/**?_time=[..]", "--format", "raw")), "x\nz\ny")
	}
}

func TestImportKeepsEachUnstampedRowOnce(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history")
	expectRows := func(key string, want int) {
		t.Helper()
		equal(t, succeeds(t, s.CLI("get", key+"?_agg=count", "--format", "raw")), fmt.Sprint(want))
	}
	succeeds(t, s.CLI("put", "a/other", "makes the first import compare too"))
	// Several batches, in each of which a/door ends on the value that it has.
	const n = 3000
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, "a/door,open\na/door,shut\na/count,%01000d\n", i)
	}
	file := putFile(t, filepath.Join(t.TempDir(), "rows.csv"), "key,value,kind\n"+rows.String()+"a/gone,x\na/gone,,delete\n")
	for range 2 {
		succeeds(t, s.CLI("import", file))
		expectRows("a/door", 2*n)
		expectRows("a/count", n)
		expectRows("a/gone", 1)
	}
	// Other rows that happen to end as those did are new.
	succeeds(t, s.CLI("import", putFile(t, file, "key,value\na/door,ajar\na/door,shut\n")))
	expectRows("a/door", 2*n+2)
}

func TestImportOfAnEditedExportLosesNoEdit(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history")
	succeeds(t, s.CLI("put", "a/1", "old"))
	succeeds(t, s.CLI("put", "a/2", "kept"))
	file, exported := filepath.Join(t.TempDir(), "rows.csv"), succeeds(t, s.CLI("export", "a/**", "--format", "csv"))
	succeeds(t, s.CLI("import", putFile(t, file, exported)))
	edited := strings.Replace(exported, "old", "new", 1)
	fails(t, s.CLI("import", putFile(t, file, edited)), 1, "a/1", "empty the timestamp")
	succeeds(t, s.CLI("import", putFile(t, file, regexp.MustCompile(`20\S*Z`).ReplaceAllString(edited, ""))))
	equal(t, succeeds(t, s.CLI("get", "a/**?_time=[..]", "--format", "raw")), "old\nnew\nkept")
}

func TestRestoreGoesWhereAConfigurationSays(t *testing.T) {
	t.Parallel()
	source := testkit.Serve(t, "--store", "a/**", "--volume", "memory")
	succeeds(t, source.CLI("put", "a/k", "v"))
	file := filepath.Join(t.TempDir(), "backup")
	succeeds(t, source.CLI("backup", file))
	for _, volume := range []testkit.Config{{"id": "fs", "dir": "files"}, {"id": "rocksdb", "dir": "db"}} {
		target := testkit.NewVarve(t, testkit.Storage("a", "a/**", testkit.Config{"volume": volume}))
		text, err := target.Config.JSON()
		equal(t, err, nil)
		succeeds(t, target.CLI("restore", file, "--data", target.Data, "-c", putFile(t, file+".json", string(text))))
		fails(t, target.CLI("restore", file, "--data", target.Data+"2", "-c", file+".json"), 1, "storage a")
		target.Start()
		equal(t, succeeds(t, target.CLI("get", "a/k", "--format", "raw")), "v")
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	for _, volume := range []string{"pebble", "bbolt"} {
		source := archive(t, "--volume", volume)
		file := filepath.Join(t.TempDir(), "backup")
		succeeds(t, source.CLI("backup", file))
		fails(t, source.CLI("backup", putFile(t, file+".txt", "notes")), 1, "not a varve backup")
		fails(t, source.CLI("restore", file, "--data", source.Data), 1, "locked")

		restored := testkit.NewVarve(t)
		restored.Config, restored.Args = nil, source.Args
		whole, err := os.ReadFile(file)
		equal(t, err, nil)
		flipped := append([]byte{}, whole...)
		flipped[len(whole)/2] ^= 1
		for cause, content := range map[string]string{
			"damaged": string(flipped), "cut short": string(whole[:len(whole)-1]), "format 9": strings.Replace(string(whole), "1\n", "9\n", 1),
		} {
			fails(t, source.CLI("restore", putFile(t, file+".bad", content), "--data", restored.Data), 1, cause)
			equal(t, len(filesUnder(t, restored.Dir)), 1)
		}

		succeeds(t, source.CLI("restore", file, "--data", restored.Data))
		fails(t, source.CLI("restore", file, "--data", restored.Data), 1, "holds a node's data")
		restored.Start()
		sameText(t, exportAll(t, restored), exportAll(t, source))
		// The wildcard delete still outranks an older put.
		succeeds(t, restored.CLI("put", "b/1late", "x", "--timestamp", "2024-01-01T00:00:00Z"))
		equal(t, succeeds(t, restored.CLI("get", "b/1late")), "")

		_, old := source.HTTP("GET", "/@varve/status", "")
		_, fresh := restored.HTTP("GET", "/@varve/status", "")
		for _, id := range regexp.MustCompile(`"(replica_)?id":"\w+"`).FindAllString(old, -1) {
			equal(t, strings.Contains(fresh, id), false)
		}
	}
}
