package cli_test

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/varve-io/varve/internal/cli"
	"github.com/varve-io/varve/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The commands' output is checked in e2e. Here they run in the process whose
// goroutines are counted.
func TestCommandsEndWhatTheyStart(t *testing.T) {
	dir, endpoint := t.TempDir(), testkit.Endpoint(t)
	t.Setenv("VARVE_CONNECT", endpoint)
	run := func(ctx context.Context, input string, args ...string) (code int, messages string) {
		var stderr strings.Builder
		return cli.Run(ctx, args, strings.NewReader(input), io.Discard, &stderr), stderr.String()
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan int)
	go func() {
		served <- cli.Run(ctx, []string{"serve", "--store", "k/**", "--data", dir, "-l", endpoint, "--rest-http-port", "none"}, nil, io.Discard, io.Discard)
	}()
	testkit.EventuallyEqual(t, 0, func() int { code, _ := run(ctx, "", "put", "k/a", "1"); return code })
	for _, args := range [][]string{
		{"pub", "k/b", "-"}, {"import", "-"}, {"get", "k/**"}, {"export", "k/**"}, {"status"}, {"verify"}, {"backup", filepath.Join(t.TempDir(), "b")},
	} {
		if code, messages := run(ctx, "key,value\nk/c,3\n", args...); code != 0 {
			t.Errorf("%v: %s", args, messages)
		}
	}
	if stop(); <-served != 0 {
		t.Error("the server failed")
	}
}

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**")
	s.CLI("put", "k/a", "1")
	testkit.StartProcess(t, s.Command("token", "k/alive"))
	testkit.EventuallyEqual(t, "k/alive\n", func() string { return s.CLI("alive").Stdout })
	reader, closed := io.Pipe()
	_ = reader.Close() // never fails
	for _, args := range [][]string{{"get", "k/a"}, {"export", "k/a"}, {"status"}, {"status", "--format", "json"}, {"info"}, {"alive"}} {
		if code := cli.Run(t.Context(), append(args, "-e", s.Endpoint), nil, closed, io.Discard); code != 1 {
			t.Errorf("%v: status %d", args, code)
		}
	}
}
