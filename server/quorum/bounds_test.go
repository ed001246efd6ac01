package quorum

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
)

func TestAFullLaneRefusesReadersAtOnceAndWritersAfterAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		ls := lanes[int]{workers: new(workers), open: map[uint64]*lane[int]{}, run: func([]int) func() { return func() { <-stuck } }}
		must.Pass(t, ls.add(1, 0, maxLaneBytes-1, false))
		must.Pass(t, ls.add(1, 0, 1, false))
		start := time.Now()
		if err := ls.add(1, 0, 1, false); !errors.Is(err, errOverloaded) || time.Since(start) != 0 {
			t.Errorf("a reader got %v after %v", err, time.Since(start))
		}
		if err := ls.add(1, 0, 1, true); !errors.Is(err, errOverloaded) || time.Since(start) != stallTimeout {
			t.Errorf("a writer got %v after %v", err, time.Since(start))
		}
		must.Pass(t, ls.add(2, 0, 1, false))
		close(stuck)
		synctest.Wait()
		must.Pass(t, ls.add(1, 0, 1, true))
		ls.workers.close()
	})
}

func TestAReplicaWithTooMuchUnansweredIsSentNoMore(t *testing.T) {
	for _, c := range []struct {
		requests int64
		bytes    int64
		refused  bool
	}{{maxUnanswered - 1, maxUnansweredBytes, false}, {maxUnanswered, 0, true}, {0, maxUnansweredBytes + 1, true}} {
		m := &member{host: &Host{}, path: new(path)}
		m.unanswered.Store(c.requests)
		m.unansweredBytes.Store(c.bytes)
		// A request that is sent fails too, for its version.
		_, err := (&Coordinator{ctx: t.Context()}).call(m, []byte{0}, nil, time.Now().Add(time.Minute))
		if strings.Contains(err.Error(), "too many requests") != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
