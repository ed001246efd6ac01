package quorum_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage/ledger"
)

func (s *store) writeLocal(e backends.Event, acks int, timeout time.Duration) (bool, error) {
	return s.coordinator.WriteLocal(s.session.Origin(), &e, acks, timeout)
}

func unstamped(key, value string) backends.Event {
	return backends.Event{Key: key, Value: backends.Value{Payload: []byte(value)}}
}

func TestLocalWriteWaitsForTheDiskAndIsPublishedOnce(t *testing.T) {
	_, s := startGroup(t, 1, true)
	heard, release := listen(s[0].node), stall(t, &s[0].disk.syncs)
	if ran, err := s[0].writeLocal(unstamped("r/k", "1"), client.Here, 100*time.Millisecond); !ran || !errors.Is(err, netcore.ErrTimeout) {
		t.Errorf("without a sync: ran %v, error %v", ran, err)
	}
	release()
	if ran, err := s[0].writeLocal(unstamped("r/k", "2"), 1, testkit.Patience); !ran || err != nil {
		t.Errorf("ran %v, error %v", ran, err)
	}
	s[0].expectOwn("r/k?_time=[..]", "r/k=1", "r/k=2")
	if len(heard()) != 2 {
		t.Errorf("published %+v", heard())
	}
}

func TestLocalWriteLeavesTheRestToQueries(t *testing.T) {
	_, s := startGroup(t, 2, false)
	for acks, events := range map[int][]backends.Event{
		1: {unstamped("r/*", ""), unstamped("elsewhere", ""), {Key: "r/k", Kind: backends.Purge}, put("r/k", "", 1)},
		2: {unstamped("r/k", "")},
	} {
		for _, e := range events {
			if ran, _ := s[0].writeLocal(e, acks, testkit.Patience); ran {
				t.Errorf("ran %+v with acks %d", e, acks)
			}
		}
	}
	s[0].expectOwn("r/**")
}

func TestLocalWriteFollowsARecordFromTheFuture(t *testing.T) {
	for _, lead := range []time.Duration{-time.Hour, 200 * time.Millisecond, time.Hour, 1000 * time.Hour} {
		_, s := startGroup(t, 1, false)
		old := put("r/k", "old", 0)
		old.Timestamp.Time = s[0].Clock().Physical().Add(lead)
		s[0].plant(put("r/other", "", 0), old)

		reopened := must.Get(ledger.Open(s[0].disk, *s[0].Ledger().Settings()))
		if above := reopened.Ceiling() - old.Timestamp.Time; above >= hlc.Second {
			t.Errorf("after a restart the ceiling is %v, for a record at %v", reopened.Ceiling(), old.Timestamp)
		}
		must.Get(s[0].writeLocal(unstamped("r/k", "new"), 1, testkit.Patience))
		s[0].expectOwn("r/k", "r/k=new")
	}
}
