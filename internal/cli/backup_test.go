package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func TestABackupGoesWhereItsNameLeads(t *testing.T) {
	s, dir := testkit.Serve(t, "--store", "a/**"), t.TempDir()
	backUp := func(name string, want int) {
		t.Helper()
		command := s.Command("backup", name)
		command.Dir = dir
		if result := testkit.Run(t, command); result.Code != want {
			t.Errorf("backup %s: status %d, want %d: %s", name, result.Code, want, result.Stderr)
		}
	}
	backUp("-", 2) // a pipe would get nothing

	target := filepath.Join(t.TempDir(), "on another disk")
	must.Pass(t, os.Symlink(target, filepath.Join(dir, "link")))
	backUp("link", 1)
	must.Pass(t, os.WriteFile(target, nil, 0o600))
	backUp("link", 0)
	if result := s.CLI("restore", target, "--verify"); result.Code != 0 {
		t.Error(result.Stderr)
	}
}
