package server_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// A crash leaves a rebuild's folders as they are at that moment.
func TestOnlyAFinishedRebuildTakesTheStoresPlace(t *testing.T) {
	for suffix, want := range map[string]int{".##draft": 0, ".##rebuilt": 1} {
		data := t.TempDir()
		s, stop := embed(t, data)
		must.Get(client.New(s.Node().Session(), testkit.Patience).Put(t.Context(), "a/k", []byte("v"), 1))
		must.Pass(t, stop())
		dir := must.Get(filepath.Glob(filepath.Join(data, "storages", "*")))[0]
		must.Pass(t, os.Rename(dir, dir+suffix))

		s, stop = embed(t, data)
		got := 0
		for _, err := range client.New(s.Node().Session(), testkit.Patience).Get(t.Context(), "a/k") {
			must.Pass(t, err)
			got++
		}
		must.Pass(t, stop())
		if left := must.Get(filepath.Glob(dir + "*")); got != want || len(left) != 1 {
			t.Errorf("after %s: %d values, want %d; the folders are %q", suffix, got, want, left)
		}
	}
}
