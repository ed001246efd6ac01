package faults

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func onASmallDisk(t *testing.T, settings testkit.Config) *testkit.Server {
	s := testkit.NewVarve(t, testkit.Storage("s", "k/**", settings), testkit.Config{"adminspace/permissions/write": true})
	// The server gets a disk of 600 MB in a mount namespace of its own.
	s.Under = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=600m disk "$0" && exec "$@"`, s.Data}
	must.Pass(t, os.Mkdir(s.Data, 0o700))
	s.Start()
	return s
}

func TestAFullDiskRefusesPutsAndRecovers(t *testing.T) {
	for _, volume := range []string{"pebble", "bbolt", "fs"} {
		t.Run(volume, func(t *testing.T) {
			s := onASmallDisk(t, testkit.Config{"volume": volume})
			hog := fmt.Sprintf("/proc/%d/root%s/hog", s.PID(), s.Data)
			must.Pass(t, os.WriteFile(hog, make([]byte, 100<<20), 0o600))
			session, c := dial(t, s)
			defer session.Close()

			var err error
			stored := 0
			for value := noise(256 << 10); err == nil && stored < 4000; {
				if _, err = c.Put(t.Context(), fmt.Sprint("k/", stored), value, 1); err == nil {
					stored++
				}
			}
			if !errors.Is(err, client.ErrFull) || stored < 200 {
				t.Fatalf("put %d gave %v", stored, err)
			}
			// Pebble may free a little by itself, so take that too.
			must.Pass(t, os.WriteFile(hog+"2", make([]byte, 60<<20), 0o600))
			if code, body := s.HTTP(http.MethodPut, "/k/rest", string(noise(16<<20))); code != http.StatusInsufficientStorage {
				t.Errorf("REST gave %d %s", code, body)
			}
			must.Pass(t, session.Put("k/plain", noise(16<<20)))
			testkit.EventuallyEqual(t, 1, func() float64 { return metric(t, s, "varve_storage_dropped_events") })
			must.Get(c.Delete(t.Context(), "k/0", 1))
			if got := len(values(t, c, "k/**")); got != stored-1 {
				t.Errorf("%d of %d values can be read", got, stored-1)
			}

			must.Pass(t, errors.Join(os.Remove(hog), os.Remove(hog+"2")))
			must.Get(c.Put(t.Context(), "k/again", noise(1<<20), 1))
			s.Stop()
		})
	}
}

func TestMaxSizeBoundsAnArchive(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**", "--retention", "50MB")
	session, c := dial(t, s)
	defer session.Close()
	const seconds = 200 // of a megabyte each
	start := session.Node().Clock().Now()
	for second := range seconds {
		var events []backends.Event
		for i := range 100 {
			e := backends.Event{Key: fmt.Sprint("k/", i), Timestamp: start, Value: backends.Value{Payload: noise(10_000)}}
			e.Timestamp.Time -= hlc.Time(seconds-second) * hlc.Second
			events = append(events, e)
		}
		must.Pass(t, c.WriteBatch(t.Context(), events, 1))
	}
	testkit.Eventually(t, func() error { return atMost("the history", metric(t, s, "varve_storage_history_bytes"), 50e6) })
	if got := values(t, c, "k/7?_agg=count")["k/7"]; got != "49" {
		t.Errorf("%s seconds are left", got)
	}
	if got := values(t, c, "k/7?_agg=count;_time=[..now(-150s)]"); len(got) > 0 {
		t.Errorf("the oldest history is left: %v", got)
	}
}

// Nobody frees anything here but retention, which must give the space back to
// the disk although no write arrives that would start a compaction.
func TestRetentionEmptiesAFullDiskByItself(t *testing.T) {
	for _, volume := range []string{"pebble", "bbolt"} {
		t.Run(volume, func(t *testing.T) {
			s := onASmallDisk(t, testkit.Config{"volume": volume, "history": "all", "retention/max_age": "1h"})
			session, c := dial(t, s)
			var err error
			for i := 0; err == nil && i < 1000; i++ {
				events := make([]backends.Event, 100)
				for key := range events {
					events[key].Key, events[key].Payload = fmt.Sprint("k/", key), noise(10_000)
				}
				err = c.WriteBatch(t.Context(), events, 1)
			}
			if must.Pass(t, session.Close()); !errors.Is(err, client.ErrFull) {
				t.Fatalf("the last write gave %v", err)
			}
			if code, body := s.HTTP(http.MethodPut, "/@/local/router/config/plugins/storage_manager/storages/s/retention", `{"max_age": "1s"}`); code != http.StatusOK {
				t.Fatalf("shortening the retention gave %d %s", code, body)
			}
			testkit.EventuallyEqual(t, 0, func() float64 { return metric(t, s, "varve_storage_history_bytes") })
			session, c = dial(t, s)
			defer session.Close()
			// It is admitted only with room for four times its size.
			value := noise(60 << 20)
			testkit.Eventually(t, func() error { _, err := c.Put(t.Context(), "k/again", value, 1); return err })
		})
	}
}
