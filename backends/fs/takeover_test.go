package fs

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// stalling holds up every write from the first to a name with that prefix.
type stalling struct {
	*files
	prefix  string
	stalled atomic.Bool
	resume  chan struct{}
}

func (s *stalling) wait(name string) {
	if strings.HasPrefix(name, s.prefix) || s.stalled.Load() {
		s.stalled.Store(true)
		<-s.resume
	}
}

func (s *stalling) Put(ctx context.Context, o objects.Object, body []byte) (string, error) {
	s.wait(o.Name)
	return s.files.Put(ctx, o, body)
}

func (s *stalling) Swap(ctx context.Context, name, version string, body []byte) error {
	s.wait(name)
	return s.files.Swap(ctx, name, version, body)
}

func TestAnUploadThatOutlastsATakeoverHarmsNothing(t *testing.T) {
	for _, prefix := range []string{".varve/history/", ".varve/journal/"} {
		t.Run(prefix, func(t *testing.T) {
			t.Parallel()
			settings, storage := Settings{Dir: t.TempDir()}, spooltest.Storage(true)
			bucket := &stalling{files: &files{Settings: settings}, prefix: prefix, resume: make(chan struct{})}
			resume := sync.OnceFunc(func() { close(bucket.resume) })
			defer resume()
			first := spooltest.NewNode(t, spooltest.Place{Remote: func(s spool.Storage) spool.Remote {
				return objects.New(bucket, spool.Traits{Volume: "fs"}, s, rootName)
			}}, storage)
			first.Options.LeaseTime = time.Second
			must.Pass(t, first.Open())
			first.Write(spooltest.Put(1, "s/first", "1"))
			testkit.EventuallyEqual(t, true, bucket.stalled.Load)

			second := spooltest.NewNode(t, spooltest.Place{Remote: func(s spool.Storage) spool.Remote { return New(settings, s) }}, storage)
			testkit.Eventually(t, second.Open)
			second.Write(spooltest.Put(2, "s/k", "2"), spooltest.Put(3, "s/k", "3"))
			second.Drain()
			resume()
			first.Close()
			second.Rebuild()
			second.Expect("s/k?_time=[..]", "[s/k=2 s/k=3]")
		})
	}
}
