package fs_test

import (
	"context"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/spool"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// contents returns each file under dir by its name.
func contents(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	must.Pass(t, iofs.WalkDir(os.DirFS(dir), ".", func(name string, entry iofs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var body []byte
			body, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = Unpacked(body)
		}
		if errors.Is(err, iofs.ErrNotExist) {
			return nil // tidied away meanwhile
		}
		return err
	}))
	return files
}

func placeAt(t testing.TB, settings fs.Settings) Place {
	return Place{
		Remote: func(s spool.Storage) spool.Remote { return fs.New(settings, s) },
		Dump: func() (all string) {
			for _, body := range contents(t, settings.Dir) {
				all += body
			}
			return all
		},
	}
}

func write(t *testing.T, dir, name, body string) {
	path := filepath.Join(dir, name)
	must.Pass(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+"#", []byte(body), 0o600), os.Rename(path+"#", path)))
}

func TestSuite(t *testing.T) {
	Run(t, func(t *testing.T) Place {
		parent := t.TempDir()
		t.Cleanup(func() {
			if entries, _ := os.ReadDir(parent); len(entries) > 1 {
				t.Errorf("keys reached outside the folder: %v", entries)
			}
		})
		return placeAt(t, fs.Settings{Dir: filepath.Join(parent, "files")})
	})
}

func BenchmarkFiles(b *testing.B) {
	Benchmark(b, func(b *testing.B) Place { return placeAt(b, fs.Settings{Dir: b.TempDir()}) })
}

func TestValuesAreFiles(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	n.Write(Put(1, "s", "root"), Put(1, "s/a/b", "ab"), Put(1, "s/c", "c"), Put(1, "s/gone/x", "x"))
	n.Drain()
	n.Write(Put(2, "s/a", "a"), Put(2, "s/c/d", "cd"), Remove(backends.Delete, 2, "s/gone/x"))
	n.Drain()
	files := contents(t, dir)
	for name, want := range map[string]string{"@root": "root", "a/b": "ab", "a.##z": "a", "c": "c", "c.##d/d": "cd"} {
		if files[name] != want {
			t.Errorf("%s holds %q, want %q", name, files[name], want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "gone")); !errors.Is(err, iofs.ErrNotExist) {
		t.Errorf("the folder of a deleted key gave %v", err)
	}
}

func TestAPlainFolderOpensInPlaceAndIsFollowed(t *testing.T) {
	for _, mode := range []struct{ history, readOnly bool }{{}, {history: true}, {readOnly: true}} {
		dir, storage := t.TempDir(), Storage(mode.history)
		storage.ReadOnly = mode.readOnly
		for name, body := range map[string]string{"@root": "r", "a.##z": "a", "a/b.json": "{}", "big": strings.Repeat("b", 9000), "not?a key": "x"} {
			write(t, dir, name, body)
		}
		before, err := os.Stat(filepath.Join(dir, "big"))
		must.Pass(t, err)
		n := Start(t, placeAt(t, fs.Settings{Dir: dir, GuessTypes: true}), storage)
		n.Follow()
		n.Expect("s/**", "[s=r s/a=a s/a/b.json={} s/big=bbbbbbbbbbbbbbbbbbbb]")
		if e, _ := n.Get("s/a/b.json", backends.Values, new(backends.Scratch)); storage.FormatEncoding(e.Encoding) != "application/json" {
			t.Errorf("a .json file has the encoding %v", e.Encoding)
		}
		n.Drain()
		if after, err := os.Stat(filepath.Join(dir, "big")); err != nil || !os.SameFile(before, after) {
			t.Errorf("%+v: opening replaced a file (%v)", mode, err)
		}

		write(t, dir, "big", "edited")
		write(t, dir, "new", "added")
		must.Pass(t, errors.Join(os.Chtimes(filepath.Join(dir, "big"), time.Time{}, time.Unix(1e9, 0)), os.Remove(filepath.Join(dir, "a.##z"))))
		want := "[s=r s/a/b.json={} s/big=edited s/new=added]"
		testkit.EventuallyEqual(t, want, func() string { return n.List("s/**") })
		if n.Rebuild(); mode.history {
			n.Expect("s/big?_time=[..]", "[s/big=bbbbbbbbbbbbbbbbbbbb s/big=edited]")
		}
		n.Expect("s/**", want)
		if _, err := os.Stat(filepath.Join(dir, ".varve")); (err != nil) != mode.readOnly {
			t.Errorf("%+v: varve's own folder gave %v", mode, err)
		}
	}
}

func TestAnOldFileThatIsCopiedInOutlivesAnEarlierWildcardDelete(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	n.Write(Remove(backends.Delete, 1, "s/**"))
	n.Close()
	write(t, dir, "copied", "v")
	must.Pass(t, errors.Join(os.Chtimes(filepath.Join(dir, "copied"), time.Time{}, time.Unix(1e9, 0)), n.Open()))
	n.Follow()
	if n.Drain(); contents(t, dir)["copied"] != "v" {
		t.Error("the file was removed")
	}
	n.Expect("s/**", "[s/copied=v]")
}

func TestAFileThatCouldNotBeMergedIsFoundAgain(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	write(t, dir, "new", "v")
	refused := false
	must.Pass(t, n.Store.Follow(t.Context(), func(_ context.Context, events []backends.Event) error {
		if !refused {
			refused = true
			return backends.ErrFull
		}
		_, err := n.Apply(events)
		return err
	}))
	testkit.EventuallyEqual(t, "[s/new=v]", func() string { return n.List("s/**") })
}

func TestCopiesOfValuesAreClosedToOtherUsers(t *testing.T) {
	dir := t.TempDir()
	Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(true))
	info, err := os.Stat(filepath.Join(dir, ".varve"))
	if must.Pass(t, err); info.Mode().Perm() != 0o700 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestLinksAreFollowedOnlyWhenAsked(t *testing.T) {
	for follow, want := range map[bool]string{false: "[s/link/put=v]", true: "[s/file=outside s/link/kept=outside s/link/put=v]"} {
		dir, outside := t.TempDir(), t.TempDir()
		write(t, outside, "kept", "outside")
		must.Pass(t, errors.Join(os.Symlink(outside, filepath.Join(dir, "link")), os.Symlink(filepath.Join(outside, "kept"), filepath.Join(dir, "file")),
			os.Symlink(dir, filepath.Join(dir, "loop"))))
		n := Start(t, placeAt(t, fs.Settings{Dir: dir, FollowLinks: follow}), Storage(false))
		n.Write(Put(1, "s/link/put", "v"))
		n.Rebuild()
		if n.Expect("s/**", want); !follow && len(contents(t, outside)) != 1 {
			t.Errorf("a put went through a link: %v", contents(t, outside))
		}
	}
}

func TestAnEmptiedFolderIsNotTakenForDeletes(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	n.Write(Put(1, "s/k", "v"))
	n.Close()
	must.Pass(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	if err := n.Open(); err == nil || !strings.Contains(err.Error(), "emptied") {
		t.Fatalf("an emptied folder gave %v", err)
	}
}

func TestDamageIsNamed(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(true))
	n.Write(Put(1, "s/k", strings.Repeat("old", 10)), Put(2, "s/k", "new"))
	n.Close()
	segments, _ := filepath.Glob(filepath.Join(dir, ".varve/history/*"))
	body, err := os.ReadFile(segments[0])
	must.Pass(t, err)
	body[20] ^= 1
	must.Pass(t, errors.Join(os.WriteFile(segments[0], body, 0o600), n.Open()))
	if _, err := Ask(n.Ledger, "s/k?_time=[..]"); !errors.Is(err, backends.ErrCorrupt) || !strings.Contains(err.Error(), ".seg") {
		t.Errorf("a damaged segment gave %v", err)
	}
	// It must not hold up later uploads, which would merge it.
	n.Write(Put(3, "s/k", "3"), Put(4, "s/k", "4"))
	n.Drain()
	n.Expect("s/k?_time=[now(3s)..]", "[s/k=3 s/k=4]")
}

func TestAReplacedFileKeepsItsMode(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "private", "old")
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	n.Write(Put(1e9, "s/private", "new"))
	n.Drain()
	if info := must.Get(os.Stat(filepath.Join(dir, "private"))); contents(t, dir)["private"] != "new" || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestAPutLeavesALinkInPlace(t *testing.T) {
	for follow, want := range map[bool]string{false: "old", true: "new"} {
		dir, outside := t.TempDir(), t.TempDir()
		write(t, outside, "target", "old")
		must.Pass(t, os.Symlink(filepath.Join(outside, "target"), filepath.Join(dir, "link")))
		n := Start(t, placeAt(t, fs.Settings{Dir: dir, FollowLinks: follow}), Storage(false))
		n.Write(Put(1e9, "s/link", "new"))
		n.Rebuild()
		n.Expect("s/**", "[s/link=new]")
		if _, err := os.Readlink(filepath.Join(dir, "link")); err != nil || contents(t, outside)["target"] != want {
			t.Errorf("follow_links %t left %v, %v", follow, contents(t, outside), err)
		}
	}
}

func TestAStalledOwnerKeepsItsFolder(t *testing.T) {
	place := placeAt(t, fs.Settings{Dir: t.TempDir()})
	stalled := place.Remote(Storage(false))
	defer stalled.Close()
	lease := `{"format":1,"owner":"other","expires":"2026-01-01T00:00:00Z","term":1000000,"strip_prefix":"s"}`
	must.Pass(t, stalled.WriteLease(t.Context(), []byte(lease), ""))
	n := NewNode(t, place, Storage(false))
	if err := n.Open(); !errors.Is(err, spool.ErrOwned) {
		t.Fatalf("a second owner got %v", err)
	}
	stalled.Close()
	must.Pass(t, n.Open())
}

// behind is a remote that is told that much is waiting, with those records.
type behind struct {
	spool.Remote
	later backends.Reader
}

func (r behind) Upload(ctx context.Context, c *spool.Catalog, b *spool.Batch) error {
	b.Behind, b.Local = true, r.later
	return r.Remote.Upload(ctx, c, b)
}

func TestAStoreThatIsBehindSkipsFilesAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	place := placeAt(t, fs.Settings{Dir: dir})
	n := Start(t, place, Storage(false))
	n.Write(Put(1, "s/old", "1"))
	n.Close()

	// The uploader sees later values of two keys, which then are lost with the disk.
	later := memory.Open()
	tx := must.Get(later.Begin())
	for _, e := range []backends.Event{Put(3, "s/old", "3"), Put(3, "s/new", "3"), Put(2, "s/quiet", "2")} {
		tx.SetRecord(&e)
	}
	must.Pass(t, tx.Commit())
	n = Start(t, Place{Remote: func(s spool.Storage) spool.Remote { return behind{place.Remote(s), must.Get(later.View())} }}, Storage(false))
	n.Write(Put(2, "s/old", Large("2")), Put(2, "s/new", "2"), Put(2, "s/quiet", "2"))
	n.Drain()
	want := fmt.Sprintf("[s/new=2 s/old=%-20s s/quiet=2]", "2")
	n.Expect("s/**", want)
	if files := contents(t, dir); files["old"] != "1" || files["new"] != "" || files["quiet"] != "2" {
		t.Errorf("the folder holds %.10q", files)
	}
	n.Close()

	n = Start(t, place, Storage(false))
	n.Follow()
	n.Expect("s/**", want)
	if files := contents(t, dir); files["old"] != Large("2") || files["new"] != "2" {
		t.Errorf("after a rebuild the folder holds %.10q", files)
	}
}

func TestAFileTakesThePlaceOfAFolderInOneUpload(t *testing.T) {
	dir := t.TempDir()
	n := Start(t, placeAt(t, fs.Settings{Dir: dir}), Storage(false))
	var puts, deletes []backends.Event
	for i := range 64 { // more than are removed at once
		key := fmt.Sprint("s/a/b/", i)
		puts, deletes = append(puts, Put(1, key, "v")), append(deletes, Remove(backends.Delete, 2, key))
	}
	n.Write(puts...)
	n.Drain()
	n.Write(append(deletes, Put(2, "s/a", "a"))...)
	if n.Drain(); contents(t, dir)["a"] != "a" {
		t.Errorf("the folder holds %.10q", contents(t, dir))
	}
}

// killed is a remote whose first upload lands, and is never known to have.
type killed struct {
	spool.Remote
	once sync.Once
}

func (r *killed) Upload(ctx context.Context, c *spool.Catalog, b *spool.Batch) (err error) {
	r.once.Do(func() { err = r.Remote.Upload(ctx, c, b) })
	return errors.Join(err, backends.ErrUnavailable)
}

func TestAFileOfAnUnfinishedUploadDoesNotOutliveItsDelete(t *testing.T) {
	place := placeAt(t, fs.Settings{Dir: t.TempDir()})
	first := Start(t, Place{Remote: func(s spool.Storage) spool.Remote { return &killed{Remote: place.Remote(s)} }}, Storage(false))
	first.Write(Put(1, "s/k", "deleted"))
	first.AwaitFailures(1)
	first.Write(Remove(backends.Delete, 2, "s/k"), Put(2, "s/backlog", strings.Repeat("x", 9<<20)))
	first.Close()

	n := NewNode(t, place, Storage(false))
	n.Options.Dir = first.Options.Dir
	must.Pass(t, n.Open())
	n.Drain()
	n.Follow()
	n.Expect("s/k", "[]")
}
