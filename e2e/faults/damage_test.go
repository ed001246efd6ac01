package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
)

// fill writes 100 keys of noise, and returns them.
func fill(t *testing.T, s *testkit.Server, size int) map[string]string {
	session, c := dial(t, s)
	defer session.Close()
	written := map[string]string{}
	var events []backends.Event
	for i := range 100 {
		e := backends.Event{Key: fmt.Sprintf("k/%02d", i), Value: backends.Value{Payload: noise(size)}}
		events, written[e.Key] = append(events, e), string(e.Payload)
	}
	must.Pass(t, c.WriteBatch(t.Context(), events, 1))
	return written
}

// spoil stops a node, and zeroes some bytes of value wherever a file under dir
// has them. The files keep their times, as they do when a disk decays.
func spoil(t *testing.T, s *testkit.Server, dir, value string) {
	s.Restart() // which moves Pebble's log into a table
	s.Stop()
	piece, spoiled := []byte(value[200:216]), 0
	must.Pass(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".log") {
			return err
		}
		file, info := must.Get(os.ReadFile(path)), must.Get(entry.Info())
		if !bytes.Contains(file, piece) {
			return nil
		}
		spoiled++
		return errors.Join(os.WriteFile(path, bytes.ReplaceAll(file, piece, make([]byte, len(piece))), 0o600), os.Chtimes(path, info.ModTime(), info.ModTime()))
	}))
	if spoiled == 0 {
		t.Fatal("no file holds the value")
	}
}

// unreadable gets each key, and returns those that give an error. Each other
// must give its value.
func unreadable(t *testing.T, s *testkit.Server, written map[string]string) (failures map[string]error) {
	t.Helper()
	session, c := dial(t, s)
	defer session.Close()
	failures = map[string]error{}
	for key, want := range written {
		replies := 0
		for reply, err := range c.Get(t.Context(), key) {
			if replies++; err != nil {
				failures[key] = err
			} else if string(reply.Payload) != want {
				t.Errorf("%s gave other bytes", key)
			}
		}
		if replies != 1 {
			t.Errorf("%s got %d replies", key, replies)
		}
	}
	return failures
}

func expectExit(t *testing.T, result testkit.Result, code int, words ...string) {
	t.Helper()
	for _, word := range words {
		if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, word) {
			t.Fatalf("want exit status %d and %q, got %+v", code, word, result)
		}
	}
}

func TestDamageWithoutAReplicaIsNamedAndTheRestIsKept(t *testing.T) {
	for _, volume := range []string{"pebble", "bbolt"} {
		t.Run(volume, func(t *testing.T) {
			t.Parallel()
			s := testkit.StartVarve(t, testkit.Storage("s", "k/**", testkit.Config{"volume": volume}))
			written := fill(t, s, 1000)
			spoil(t, s, s.Data, written["k/50"])
			s.Start()
			failures := unreadable(t, s, written)
			if err := failures["k/50"]; err == nil || !strings.Contains(err.Error(), "damaged") || len(failures) > 10 {
				t.Fatalf("the failures are %v", failures)
			}
			expectExit(t, s.CLI("get", "k/**"), 1, "damaged")
			if metric(t, s, "varve_storage_damaged") != 1 {
				t.Error("the metrics show no damage")
			}
			expectExit(t, s.CLI("verify"), 1, `the records from after "k/4`, "--repair")
			repaired := make(chan testkit.Result, 1)
			go func() { repaired <- s.CLI("verify", "--repair") }()
			for i := 0; len(repaired) == 0; i++ {
				if code, body := s.HTTP("GET", "/k/00", ""); code == 200 && !strings.Contains(body, "k/00") {
					t.Fatalf("during the rebuild a key looks absent: %s", body)
				}
				key := fmt.Sprint("k/during/", i)
				if code, _ := s.HTTP("PUT", "/"+key, "v"); code == 200 {
					written[key] = "v"
				} else {
					failures[key] = errors.New("it may have taken effect")
				}
			}
			expectExit(t, <-repaired, 0, "no replica")
			expectExit(t, s.CLI("put", "k/50", "again"), 0, "")
			s.Restart()
			session, c := dial(t, s)
			defer session.Close()
			kept := values(t, c, "k/**")
			written["k/50"] = "again"
			maps.DeleteFunc(written, func(key, _ string) bool { return kept[key] == "" && failures[key] != nil })
			maps.DeleteFunc(kept, func(key, _ string) bool { return written[key] == "" && failures[key] != nil })
			if !maps.Equal(kept, written) {
				t.Errorf("%d keys are kept, of the %d that could be read", len(kept), len(written))
			}
			expectExit(t, s.CLI("verify"), 0, "")
		})
	}
}

// damagedPair is two replicas with history. The first is stopped, and damaged
// in the part of its volume that place names. Settings, if any, must make the
// group collect tombstones, which it then has done past all that was written.
func damagedPair(t *testing.T, volume, place string, settings ...testkit.Config) (a, b *testkit.Server, link *rig.Relay, written map[string]string) {
	storage := testkit.Storage("s", "k/**", testkit.Config{"complete": true, "history": "all", "replication": testkit.Config{}}, rig.Merge(settings...))
	site := testkit.NewSite(t, volume)
	b = testkit.StartVarve(t, storage, testkit.Config{storagePath + "volume": "pebble"})
	link = testkit.StartRelay(t, b.Address)
	a = testkit.StartVarve(t, storage, site.Config, testkit.Config{storagePath + "volume": site.Volume}, testkit.Connect(link.Endpoint), redialAtOnce)
	size, dir := 400, a.Data // a spooled volume keeps so small a value in its index too
	if place == "files" {
		size, dir = 1000, site.Volume["dir"].(string)
	}
	written = fill(t, a, size)
	for _, s := range []*testkit.Server{a, b} {
		testkit.Eventually(t, func() error {
			if now := inspect.Storage(t, s); now.Keys != 100 || now.Replication.Members != 2 || now.Replication.Standing != membership.Member {
				return errors.New("the replicas have not met")
			}
			return nil
		})
	}
	if len(settings) > 0 {
		filled := time.Now().Add(time.Second)
		for _, s := range []*testkit.Server{a, b} {
			testkit.EventuallyEqual(t, true, func() bool { return inspect.Storage(t, s).Replication.Collected.After(filled) })
		}
	}
	spoil(t, a, dir, written["k/50"])
	return a, b, link, written
}

func expectWhole(t *testing.T, s *testkit.Server, link *rig.Relay, written map[string]string) {
	t.Helper()
	expectExit(t, s.CLI("verify"), 0, "on 2 replicas, 0 different")
	link.Cut()
	s.Restart()
	session, c := dial(t, s)
	defer session.Close()
	for _, selector := range []string{"k/**", "k/**?_time=[..]", "k/**?_complete=1"} {
		if got := values(t, c, selector); !maps.Equal(got, written) {
			t.Errorf("%s gives %d keys of %d, or other values", selector, len(got), len(written))
		}
	}
}

func TestVerifyRestoresDamageFromAReplica(t *testing.T) {
	names := []string{"pebble/store", "bbolt/store", "fs/files", "fs/index", "s3/index", "influxdb/index"}
	for _, name := range names[:soak.Size(4, len(names))] {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			volume, place, _ := strings.Cut(name, "/")
			a, _, link, written := damagedPair(t, volume, place)
			link.Cut()
			a.Start()
			expectExit(t, a.CLI("verify"), 1, "cannot be read", "is damaged")
			if place != "files" {
				expectExit(t, a.CLI("verify", "--repair"), 1, "cannot be reached")
			}
			link.Heal()
			// A damaged store also rebuilds itself, which makes a repair fail meanwhile.
			testkit.Eventually(t, func() error {
				if result := a.CLI("verify", "--repair"); result.Code != 0 || !strings.Contains(result.Stdout, "on 2 replicas") {
					return fmt.Errorf("%+v", result)
				}
				return nil
			})
			expectWhole(t, a, link, written)
		})
	}
}

func TestValuesFromBeforeTheTombstoneHorizonAreRestored(t *testing.T) {
	t.Parallel()
	a, _, link, written := damagedPair(t, "bbolt", "store", testkit.Config{
		"history": "latest", "tombstones/max_age": "1s", "replication": testkit.Config{"interval": 0.2, "propagation_delay": 20},
	})
	a.Start()
	testkit.Eventually(t, func() error { return unreadable(t, a, map[string]string{"k/50": written["k/50"]})["k/50"] })
	// The other replica can answer, and a verify pass alone, before the rebuilt one has met it.
	testkit.Eventually(t, func() error {
		if result := a.CLI("verify"); result.Code != 0 || !strings.Contains(result.Stdout, "on 2 replicas") {
			return fmt.Errorf("%+v", result)
		}
		if now := inspect.Storage(t, a).Replication; now == nil || now.Standing != membership.Member {
			return errors.New("it has not rejoined")
		}
		return nil
	})
	expectWhole(t, a, link, written)
}

func TestPullsPassOverADamagedFile(t *testing.T) {
	t.Parallel()
	a, b, _, _ := damagedPair(t, "fs", "files")
	b.Kill()
	must.Pass(t, os.RemoveAll(filepath.Join(b.Data, "storages")))
	a.Start()
	b.Start()
	testkit.EventuallyEqual(t, 99, func() int64 { return inspect.Storage(t, b).Keys })
	expectExit(t, a.CLI("verify", "--repair"), 1, `a value of "k/50"`, "write those keys again")
}

// What only the damaged replica has must reach the other, and no get may show
// a damaged key as absent at any time.
func TestADamagedReplicaRestoresItself(t *testing.T) {
	for _, volume := range []string{"pebble", "bbolt"} {
		t.Run(volume, func(t *testing.T) {
			t.Parallel()
			a, _, link, written := damagedPair(t, volume, "store")
			link.Cut()
			a.Start()
			damaged := inspect.Storage(t, a).ReplicaID
			session, c := dial(t, a)
			defer session.Close()
			must.Get(c.Put(t.Context(), "k/only", []byte("here"), client.Here))
			written["k/only"] = "here"
			if unreadable(t, a, written)["k/50"] == nil {
				t.Fatal("nothing is damaged")
			}
			link.Delay(20 * time.Millisecond)
			link.Heal()
			testkit.Eventually(t, func() error {
				now := inspect.Storage(t, a)
				if err := unreadable(t, a, map[string]string{"k/50": written["k/50"]})["k/50"]; err != nil {
					return err
				}
				if now.Replication == nil || now.ReplicaID == damaged || now.Replication.Standing != membership.Member {
					return errors.New("it has not rejoined")
				}
				return nil
			})
			link.Delay(0)
			testkit.Eventually(t, func() error { _, err := c.Put(t.Context(), "k/later", []byte("both"), 2); return err })
			written["k/later"] = "both"
			testkit.Eventually(t, func() error {
				if result := a.CLI("verify"); result.Code != 0 {
					return fmt.Errorf("%+v", result)
				}
				return nil
			})
			expectWhole(t, a, link, written)
		})
	}
}

func TestAStoreThatIsTooDamagedToOpenIsSalvagedOnRequest(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**", "--volume", "bbolt")
	written := fill(t, s, 100)
	s.Stop()
	path := must.Get(filepath.Glob(filepath.Join(s.Data, "storages", "*", "data.db")))[0]
	must.Pass(t, os.WriteFile(path, bytes.ReplaceAll(must.Get(os.ReadFile(path)), []byte("replica_id"), []byte("replica_it")), 0o600))
	dir, otherDisk := filepath.Dir(path), filepath.Join(t.TempDir(), "store")
	must.Pass(t, errors.Join(os.Rename(dir, otherDisk), os.Symlink(otherDisk, dir)))
	if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), "--salvage") {
		t.Fatalf("the start gave %v", err)
	}
	s.Args = append(s.Args, "--salvage")
	s.Start()
	testkit.EventuallyEqual(t, 0, func() int { return len(unreadable(t, s, written)) })
	if target, err := os.Readlink(dir); target != otherDisk {
		t.Errorf("the store has left its disk: %v", err)
	}
}
