package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// Each folder of testdata/formats was written by the varve of that format; see
// the script there. They are never written again.
func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	t.Parallel()
	formats, _ := filepath.Glob("testdata/formats/[0-9]*")
	if len(formats) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, format := range formats {
		for _, volume := range []string{"pebble", "bbolt", "fs", "backup"} {
			t.Run(filepath.Base(format)+"/"+volume, func(t *testing.T) {
				s := testkit.NewVarve(t)
				s.Config, s.Args = nil, []string{"--store", "shop/**", "--history"}
				unpack := exec.Command(testkit.Binary(t), "restore", filepath.Join(format, "backup.varve"), "--data", s.Data)
				if volume != "backup" {
					s.Args = append(s.Args, "--volume", volume)
					unpack = exec.Command("tar", "-xzf", filepath.Join(format, volume+".tar.gz"), "-C", s.Dir)
				}
				if result := testkit.Run(t, unpack); result.Code != 0 {
					t.Fatal(result.Stderr)
				}
				s.Start()
				// Both lie under a stored delete, and so show only in the history.
				for _, key := range []string{"shop/gone", "shop/aisle/late"} {
					if result := s.CLI("put", key, "late", "--timestamp", "2027-01-01T00:00:02.5Z"); result.Code != 0 {
						t.Fatal(result.Stderr)
					}
				}
				want, err := os.ReadFile(filepath.Join(format, "export.jsonl"))
				if got := s.CLI("export", "shop/**", "--history"); err != nil || got.Stdout != string(want) {
					t.Errorf("the export is\n%s%s\nwant\n%s%v", got.Stdout, got.Stderr, want, err)
				}
			})
		}
	}
}
