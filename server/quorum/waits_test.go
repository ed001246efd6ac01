package quorum_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage"
)

// startAlone starts a node without links, which can run in virtual time.
func startAlone(t *testing.T) *node {
	cfg := configFor(netcore.Router)
	cfg.Listen = nil
	n := newNode(t, cfg)
	n.client = client.New(n.Session(), time.Hour)
	must.Pass(t, n.Start(t.Context()))
	return n
}

// newPair returns a running node, and one that links to it in memory once it starts.
func newPair(t *testing.T) (first, second *node) {
	cfg := configFor(netcore.Router)
	cfg.Listen, cfg.Transport.Link.Memory = []string{"mem/a"}, link.NewMemory()
	first = newNode(t, cfg)
	must.Pass(t, first.Start(t.Context()))
	cfg.Listen, cfg.Connect = nil, cfg.Listen
	return first, newNode(t, cfg)
}

func (n *node) expectRefusalAfter(wait time.Duration, selector, text string) {
	n.t.Helper()
	synctest.Wait()
	start := time.Now()
	if _, err := n.tryList(selector); err == nil || !strings.Contains(err.Error(), text) || time.Since(start) != wait {
		n.t.Errorf("%s gave %v after %v, want %q after %v", selector, err, time.Since(start), text, wait)
	}
}

// slowVolume takes its time to open a view.
type slowVolume struct {
	backends.Store
	delay atomic.Int64
}

func (v *slowVolume) View() (backends.View, error) {
	time.Sleep(time.Duration(v.delay.Load()))
	return v.Store.View()
}

func TestAScanWaitsOnlySoLongForAPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, slow := startAlone(t), &slowVolume{Store: memory.Open()}
		n.store(storage.Config{KeyExpr: "r/**", Complete: true}).plant(put("r/a", "1", 1))
		n.storeOn(slow, storage.Config{KeyExpr: "r/**", Complete: true}).plant(put("r/a", "1", 1))
		synctest.Wait()
		slow.delay.Store(int64(8*time.Second - time.Millisecond))
		n.expect("r/**?_complete=2", "r/a=1")
		slow.delay.Store(int64(8*time.Second + time.Millisecond))
		n.expectRefusalAfter(8*time.Second, "r/**?_complete=2", "1 of 2")
		slow.delay.Store(0)
		time.Sleep(time.Minute)
	})
}

func TestTheWaitForASilentReplicaEndsWithACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, far := newPair(t)
		must.Pass(t, far.Start(t.Context()))
		slow := &slowVolume{Store: memory.Open()}
		n.store(storage.Config{KeyExpr: "r/**", Complete: true})
		far.storeOn(slow, storage.Config{KeyExpr: "r/**", Complete: true})
		synctest.Wait()
		slow.delay.Store(int64(time.Minute))
		start := time.Now()
		expectError(t, errorOf(n.tryList("r/k?_complete=2", netcore.WithTimeout(5*time.Second))), client.ErrUnavailable, "1 of 2")
		if waited := time.Since(start); waited != 4500*time.Millisecond {
			t.Errorf("it gave up after %v", waited)
		}
		slow.delay.Store(0)
		time.Sleep(time.Hour)
	})
}

// The many subscribers are announced between the replica's listing and its queryable.
// In every other run, a read is waiting, and for a silent replica.
func TestAQuorumCountsAReplicaThatLinksWhileItWaits(t *testing.T) {
	for run := range 10 {
		synctest.Test(t, func(t *testing.T) {
			first, late := newPair(t)
			first.store(storage.Config{KeyExpr: "r/**", Complete: true})
			late.store(storage.Config{KeyExpr: "r/**", Complete: true})
			if run%2 == 1 {
				slow := &slowVolume{Store: memory.Open()}
				first.storeOn(slow, storage.Config{KeyExpr: "r/**", Complete: true}).plant(put("r/a", "0", 1))
				slow.delay.Store(int64(time.Hour))
				defer time.Sleep(3 * time.Hour)
				defer slow.delay.Store(0)
			}
			for i := range 3000 {
				must.Get(late.session.Subscribe(fmt.Sprint("s/", i), func(*netcore.Sample) {}))
			}
			synctest.Wait()
			time.AfterFunc(time.Duration(10+run%2*1000)*time.Millisecond, func() { must.Do(late.Start(t.Context())) })
			if run%2 == 0 {
				_, err := first.client.Put(t.Context(), "r/a", []byte("1"), 2)
				must.Pass(t, err)
			} else {
				first.expect("r/b?_complete=2")
			}
		})
	}
}

// storeJoining adds a replica of r/** that does not count yet.
func (n *node) storeJoining() *storage.Storage {
	joining := must.Get(storage.Open(storage.Config{Name: "j", KeyExpr: "r/**", Complete: true}, memory.Open(), n.Clock(), slog.New(slog.DiscardHandler)))
	joining.Withhold(errors.New("it has yet to catch up"))
	host := must.Get(n.coordinator.Host(joining))
	n.t.Cleanup(func() { must.Pass(n.t, errors.Join(host.Close(), joining.Close())) })
	return joining
}

// A fresh replica counts while it is alone, and stops for a moment when it meets its group.
func TestAWriteCountsAReplicaThatJoinsWhileItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startAlone(t)
		n.store(storage.Config{KeyExpr: "r/**", Complete: true})
		fresh := n.storeJoining()
		fresh.Withhold(nil)
		alone := must.Get(replica.Announce(n.session, fresh))
		must.Get(n.session.Subscribe("r/a", func(*netcore.Sample) { // between the write's two rounds
			fresh.Withhold(errors.New("it has met its group"))
			must.Do(alone.Close())
			time.Sleep(time.Millisecond)
		}))
		synctest.Wait()
		acknowledged := make(chan error)
		go func() {
			_, err := n.client.Put(t.Context(), "r/a", []byte("1"), 2)
			acknowledged <- err
		}()
		time.Sleep(time.Second)
		fresh.Withhold(nil)
		defer must.Get(replica.Announce(n.session, fresh)).Close()
		must.Pass(t, <-acknowledged)
	})
}

func TestAReadWaitsLongerForAReplicaThatIsJoining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startAlone(t)
		n.store(storage.Config{KeyExpr: "r/**", Complete: true})
		n.expectRefusalAfter(100*time.Millisecond, "r/a?_complete=2", "1 of 2")
		n.storeJoining()
		n.expectRefusalAfter(2*time.Second, "r/a?_complete=2", "still joining")
	})
}
