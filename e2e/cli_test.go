package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

func succeeds(t *testing.T, result testkit.Result) (stdout string) {
	t.Helper()
	if result.Code != 0 {
		t.Fatalf("exit status %d: %s", result.Code, result.Stderr)
	}
	return result.Stdout
}

func fails(t *testing.T, result testkit.Result, code int, causes ...string) {
	t.Helper()
	if result.Code != code {
		t.Errorf("exit status %d, want %d: %s", result.Code, code, result.Stderr)
	}
	mentions(t, result.Stderr, causes...)
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestPutGetDelete(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history")
	get := func(args ...string) string { return succeeds(t, s.CLI(append([]string{"get"}, args...)...)) }
	binary := "\x00\xff\n"
	succeeds(t, s.CLI("put", "a/bin", "@"+putFile(t, filepath.Join(t.TempDir(), "v"), binary), "--encoding", "image/png"))
	equal(t, get("a/bin", "--format", "raw"), binary)

	succeeds(t, s.CLI("put", "a/t", "-5", "--timestamp", "2024-01-01T00:00:00Z"))
	succeeds(t, s.CLI("put", "a/t", "7.5", "--timestamp", "2024-01-01T01:00:00Z"))
	succeeds(t, s.CLI("put", "a/x", "=1\x1b[2J", "--timestamp", "7301444418232385536/a1", "--acks", "0"))
	testkit.EventuallyEqual(t, `{"key":"a/x","value":"=1\u001b[2J","encoding":"text/plain","timestamp":"7301444418232385536/a1"}`+"\n",
		func() string { return get("a/x", "--format", "jsonl") })
	equal(t, get("a/x"), "KEY  TIME                      VALUE\n"+`a/x  2023-11-14T22:13:23.500Z  =1\x1b[2J`+"\n")
	equal(t, get("a/t?_time=[..]", "--format", "csv"), "key,value,timestamp,encoding,kind\n"+
		"a/t,-5,2024-01-01T00:00:00Z,text/plain,put\na/t,7.5,2024-01-01T01:00:00Z,text/plain,put\n")
	mentions(t, get("a/t?_time=[..]", "--format", "plot"), "a/t (2 samples)", "7.5 │", "-5 │⣀", "2024-01-01T01:00:00.000Z")

	succeeds(t, s.CLI("delete", "a/t"))
	equal(t, get("a/t"), "")
	mentions(t, get("a/t?_time=[..];_deletes"), "7.5", "(deleted)")
	succeeds(t, s.CLI("delete", "a/**", "--purge"))
	equal(t, get("a/**?_time=[..]"), "")
	mentions(t, succeeds(t, s.CLI("status")), "STORAGE", "a/**", "pebble")
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--volume", "memory")
	fails(t, s.CLI("put", "b/k", "v"), 1, "not acknowledged")
	fails(t, s.CLI("put", "a/k", "v", "--acks", "2"), 1, "1 of 2")
	fails(t, s.CLI("get", "a/**", "--complete", "2"), 1, "1 of 2")
	fails(t, s.CLI("get", "a/**?_time=yesterday"), 1, "_time")
	fails(t, s.CLI("get", "a/k?_op=delete"), 1, "write")
	fails(t, s.CLI("get", "a/k", "-e", testkit.Endpoint(t)), 1, "cannot reach", "varve serve")
	fails(t, s.CLI("put", "a/k"), 2, "VALUE is missing")
	fails(t, s.CLI("get", "a/k", "--format", "xml"), 2, "jsonl")
	fails(t, s.CLI("get", "a/k", "-e", "localhost:7447"), 2, "protocol/address")
	fails(t, s.CLI("serve", "--history"), 2, "--store")
	fails(t, s.CLI("stats"), 2, "status")
	mentions(t, succeeds(t, s.CLI("--version")), "varve ")
	mentions(t, succeeds(t, s.CLI("completion", "bash")), "complete")
}

// listening starts a command, and waits until it says that it is ready.
func listening(t *testing.T, s *testkit.Server, args ...string) *rig.Process {
	t.Helper()
	process := testkit.StartProcess(t, s.Command(args...))
	awaitOutput(t, process, "Ctrl-C")
	return process
}

func awaitOutput(t *testing.T, process *rig.Process, text string) {
	t.Helper()
	testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(process.Log.String(), text) })
}

func TestSubPrintsWhatAStockClientPublishes(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t)
	logs(t, s, "plain router")
	sub := listening(t, s, "sub", "a/**", "--count", "2")
	s.Restart()
	awaitOutput(t, sub, "link to the node is down")
	awaitOutput(t, sub, "connected again")
	stock := testkit.StockClient(t, s.Endpoint)
	stock.Publisher("a/k", testkit.PublisherOptions{}).AwaitMatching(true)
	stock.Put("a/k", "hello")
	awaitOutput(t, sub, "hello")
	stock.Delete("a/k")
	equal(t, sub.Wait(), nil)
	mentions(t, sub.Log.String(), "(deleted)")
}
