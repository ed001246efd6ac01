package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestClaimThenCreate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	first, err := Claim(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Dir(path)); err == nil {
		t.Error("Claim created a folder")
	}
	if err := first.Create(); err != nil {
		t.Fatal(err)
	}
	if _, err := Claim(path); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("a second claim gave %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := Claim(path)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	if second.ID() != first.ID() || second.IsNew() {
		t.Errorf("the id went from %v to %v", first.ID(), second.ID())
	}
}

func TestForeignDirectories(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"notes.txt", "", "not varve's"},
		{manifestName, `{"format":2,"id":{}}`, "newer varve"},
		{manifestName, `{"format":1`, "damaged"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Claim(dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("%v: the directory now holds %v", c, entries)
		}
	}
}

func TestFolderNamesStayInsideAndApart(t *testing.T) {
	long := strings.Repeat("é", 200)
	seen := map[string]string{}
	for _, name := range []string{"shop", "Shop", "%53hop", "..", ".", "", "../x", `a\b`, "a/b", "c:", "nul", long, long + "x"} {
		folder := FolderName(name)
		if strings.ContainsAny(folder, `/\.:`) || folder == "" || folder == "nul" || len(folder) > maxFolderName {
			t.Errorf("%q became %q", name, folder)
		}
		if other, taken := seen[strings.ToLower(folder)]; taken {
			t.Errorf("%q and %q share %q", name, other, folder)
		}
		seen[strings.ToLower(folder)] = name
	}
}
