package limits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func run(t *testing.T, s *testkit.Server, input string, args ...string) error {
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	if result := testkit.Run(t, cmd); result.Code != 0 {
		return errors.New(result.Stderr)
	}
	return nil
}

func write(dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	must.Do(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigurationFiles(t *testing.T) {
	s, dir := serve(t), t.TempDir()
	check := func(text string) error { return run(t, s, "", "config", "check", write(dir, "c.json5", text)) }
	edge(t, 16*mebibyte, "larger than 16 MiB", func(n int) error {
		return run(t, s, "", "config", "check", write(dir, "c.yaml", padded("mode: router #", n)))
	})
	edge(t, 64, "64 levels", func(n int) error { return check("{metadata:" + strings.Repeat("[", n) + strings.Repeat("]", n) + "}") })
	edge(t, 1<<18, "262144 values", func(n int) error { return check("{metadata:[" + strings.Repeat("0,", n-2) + "]}") })
	edge(t, 8, "8 deep", func(n int) error {
		text := "{http_port: 0}"
		for i := range n {
			text = fmt.Sprintf("{__config__: %q}", write(dir, fmt.Sprint(i, ".json5"), text))
		}
		return check("{plugins: {rest: " + text + "}}")
	})
}

func TestCommands(t *testing.T) {
	s, dir := serve(t), t.TempDir()
	edge(t, 64*mebibyte, "longer than 64 MiB", func(n int) error { return run(t, s, padded("", n)+"\n", "pub", "other", "-") })

	preamble := func(length int) error {
		return run(t, s, "", "import", write(dir, "i.csv", strings.Repeat("A long title, on many lines...\n\n", length/32)+"key,value\nk/0,1\n"))
	}
	must.Pass(t, preamble(64<<10-32))
	refused(t, preamble(64<<10), "64 KiB")

	_, c := dial(t, s)
	edge(t, 12, "a plot takes 12 keys", func(n int) error {
		for i := range n {
			must.Get(c.Put(t.Context(), fmt.Sprint("k/", i), []byte("1"), 1))
		}
		return run(t, s, "", "get", "k/*", "--format", "plot")
	})
}
