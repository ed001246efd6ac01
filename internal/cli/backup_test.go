package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func TestABackupGoesWhereItsNameLeads(t *testing.T) {
	s, dir := testkit.Serve(t, "--store", "a/**"), t.TempDir()
	backUp := func(name string, want int, says string) {
		t.Helper()
		command := s.Command("backup", name)
		command.Dir = dir
		if result := testkit.Run(t, command); result.Code != want || !strings.Contains(result.Stderr, says) {
			t.Errorf("backup %s: status %d, want %d: %s", name, result.Code, want, result.Stderr)
		}
	}
	backUp("-", 2, "standard output") // a pipe would get nothing

	target := filepath.Join(t.TempDir(), "on another disk")
	must.Pass(t, os.Symlink(target, filepath.Join(dir, "link")))
	backUp("link", 1, target+", which does not exist")
	must.Pass(t, os.WriteFile(target, nil, 0o600))
	backUp("link", 0, "backed up")
	if result := s.CLI("restore", target, "--verify"); result.Code != 0 {
		t.Error(result.Stderr)
	}
}
