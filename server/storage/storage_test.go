package storage_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a storage on "r/**", on a node with no links.
type rig struct {
	*storage.Storage
	t      testing.TB
	node   *netcore.Node
	client *netcore.Session
}

func start(t testing.TB, store backends.Store, config storage.Config) *rig {
	node := must.Get(netcore.NewNode(netcore.DefaultConfig(netcore.Router)))
	config.Name, config.KeyExpr, config.Complete = "test", "r/**", true
	r := &rig{must.Get(storage.Open(config, store, node.Clock(), slog.New(slog.DiscardHandler))), t, node, node.Session()}
	must.Pass(t, errors.Join(r.Attach(node.Session()), node.Start(t.Context())))
	t.Cleanup(func() { must.Pass(t, errors.Join(r.Close(), node.Close())) })
	return r
}

func (r *rig) event(key, value string) backends.Event {
	return backends.Event{Key: key, Timestamp: r.node.Clock().Now(), Value: backends.Value{Payload: []byte(value)}}
}

func (r *rig) get(selector string, opts ...netcore.Option) (replies []string) {
	for reply, err := range r.client.Get(r.t.Context(), selector, append([]netcore.Option{netcore.WithConsolidation(netcore.ConsolidateNone)}, opts...)...) {
		if err != nil {
			replies = append(replies, err.Error())
		} else {
			replies = append(replies, reply.Key+"="+string(reply.Payload))
		}
	}
	return replies
}

func (r *rig) expect(selector string, want ...string) {
	r.t.Helper()
	if got := r.get(selector); !slices.Equal(got, want) {
		r.t.Fatalf("%s gave %q, want %q", selector, got, want)
	}
}

// faulty is a store that a test can stall or damage.
type faulty struct {
	backends.Store
	stall   chan struct{} // writes wait until it is closed
	damaged string        // a key whose record cannot be read
	syncs   atomic.Int64
}

func (f *faulty) Sync() error {
	f.syncs.Add(1)
	return nil
}

func (f *faulty) Get(key string, detail backends.Detail, scratch *backends.Scratch) (*backends.Event, error) {
	if key == f.damaged {
		return nil, backends.ErrCorrupt
	}
	return f.Store.Get(key, detail, scratch)
}

func (f *faulty) Begin() (backends.Tx, error) {
	if f.stall != nil {
		<-f.stall
	}
	tx, err := f.Store.Begin()
	return &faultyTx{Tx: tx, damaged: f.damaged}, err
}

type faultyTx struct {
	backends.Tx
	damaged string
	err     error
}

func (tx *faultyTx) SetRecord(e *backends.Event) {
	if tx.Tx.SetRecord(e); e.Key == tx.damaged {
		tx.err = backends.ErrCorrupt
	}
}

func (tx *faultyTx) Commit() error {
	if tx.err != nil {
		return tx.err
	}
	return tx.Tx.Commit()
}

func TestAGetSeesTheSessionsOwnPuts(t *testing.T) {
	r := start(t, memory.Open(), storage.Config{})
	for i := range 300 {
		must.Pass(t, r.client.Put("r/a", fmt.Append(nil, i)))
		r.expect("r/a", fmt.Sprint("r/a=", i))
	}
	for i := range 20000 {
		must.Pass(t, r.client.Put(fmt.Sprint("r/many/", i), nil))
	}
	must.Pass(t, r.client.Delete("r/many/**"))
	r.expect("r/**", "r/a=299")
}

func TestAcknowledgedWritesSurvivePowerLoss(t *testing.T) {
	disk := vfs.NewCrashableMem()
	r := start(t, must.Get(pebble.Open("/s", pebble.Options{Files: disk})), storage.Config{History: true})
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 5 {
				e := r.event(fmt.Sprintf("r/%d/%d", writer, i), "v")
				if err := r.Write(t.Context(), e); err != nil {
					t.Error(err)
				}
				after := must.Get(pebble.Open("/s", pebble.Options{Files: disk.CrashClone(vfs.CrashCloneCfg{})}))
				if must.Get(after.Get(e.Key, backends.Heads, new(backends.Scratch))) == nil || after.Close() != nil {
					t.Errorf("%s was acknowledged and lost", e.Key)
				}
			}
		})
	}
	writers.Wait()
}

func TestAPlainPutIsSyncedWithin100ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{Store: memory.Open()}
		r := start(t, store, storage.Config{})
		before := store.syncs.Load()
		must.Pass(t, r.client.Put("r/a", nil))
		time.Sleep(100 * time.Millisecond)
		if got := store.syncs.Load() - before; got != 1 {
			t.Errorf("%d syncs followed a put", got)
		}
		time.Sleep(time.Minute)
		if got := store.syncs.Load() - before; got != 1 {
			t.Errorf("an idle storage made it %d", got)
		}
	})
}

func TestAStalledVolumeSlowsThenDropsAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{Store: memory.Open()}
		r := start(t, store, storage.Config{})
		must.Pass(t, r.Write(t.Context(), r.event("r/old", "kept")))
		store.stall = make(chan struct{})
		const sent = 30000
		publisher, began := r.node.Session(), time.Now()
		for i := range sent {
			must.Pass(t, publisher.Put(fmt.Sprint("r/", i), nil))
		}
		if waited := time.Since(began); waited < 2*time.Second || waited > 3*time.Second {
			t.Errorf("the sender waited %v", waited)
		}
		r.expect("r/old", "r/old=kept") // another client's writes hold up no read
		if err := r.Write(t.Context(), r.event("r/new", "")); !errors.Is(err, storage.ErrStalled) {
			t.Errorf("an acknowledged write gave %v", err)
		}
		close(store.stall)
		must.Pass(t, r.Flush(t.Context()))
		if status := r.Status(); status.Dropped == 0 || status.Keys+int64(status.Dropped) != sent+1 {
			t.Errorf("%d keys and %d drops", status.Keys, status.Dropped)
		}
	})
}

func TestOneDamagedRecordFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{Store: memory.Open(), damaged: "r/bad"}
		r := start(t, store, storage.Config{})
		store.stall = make(chan struct{})
		results := map[string]chan error{}
		for _, key := range []string{"r/first", "r/a", "r/bad", "r/b"} {
			result := make(chan error, 1)
			results[key] = result
			r.Submit([]backends.Event{r.event(key, "v")}, func(err error) { result <- err })
			synctest.Wait()
		}
		close(store.stall)
		for key, result := range results {
			if err := <-result; errors.Is(err, backends.ErrCorrupt) != (key == "r/bad") {
				t.Errorf("%s gave %v", key, err)
			}
		}
		r.expect("r/*", "r/a=v", "r/b=v", "r/first=v")
		r.expect("r/bad", "varve: failed: storage test: damaged data")
	})
}

func TestRetentionRunsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, memory.Open(), storage.Config{History: true, MaxAge: 10 * time.Second, TTL: time.Minute})
		for _, value := range []string{"1", "2", "3"} {
			must.Pass(t, r.client.Put("r/a", []byte(value)))
			time.Sleep(4 * time.Second)
		}
		r.expect("r/a?_time=[..]", "r/a=2", "r/a=3")
		time.Sleep(30 * time.Second)
		r.expect("r/a?_time=[..]", "r/a=3")
		time.Sleep(30 * time.Second)
		r.expect("r/a")
		if status := r.Status(); status.Keys != 0 || status.HistoryEvents != 0 {
			t.Errorf("left with %+v", status)
		}
	})
}

func TestRefusalsNameTheirCause(t *testing.T) {
	r := start(t, memory.Open(), storage.Config{History: true})
	for want, got := range map[string][]string{
		"_time":              r.get("r/a?_time=[yesterday..]"),
		"consolidation None": r.get("r/a?_time=[..]", netcore.WithConsolidation(netcore.ConsolidateLatest)),
	} {
		if len(got) != 1 || !strings.Contains(got[0], want) || !errors.Is(fault.Parse([]byte(got[0])), fault.Invalid) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	for key, want := range map[string]fault.Kind{"elsewhere": fault.Invalid, "r//a": fault.Invalid, "r/" + strings.Repeat("k", 40000): fault.TooLarge} {
		if err := r.Write(t.Context(), r.event("r/ok", ""), r.event(key, "")); fault.KindOf(err) != want {
			t.Errorf("%.20s gave %v", key, err)
		}
	}
	r.expect("r/**")
	readOnly := start(t, memory.Open(), storage.Config{ReadOnly: true})
	must.Pass(t, readOnly.client.Put("r/a", nil))
	if err := readOnly.Write(t.Context(), r.event("r/a", "")); !errors.Is(err, storage.ErrReadOnly) {
		t.Errorf("a read-only storage gave %v", err)
	}
	readOnly.expect("r/a")
}

func TestAWildcardThatMeetsDamageFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{Store: memory.Open()}
		r := start(t, store, storage.Config{})
		must.Pass(t, r.Write(t.Context(), r.event("r/bad", "v")))
		synctest.Wait()
		store.damaged = "r/bad"
		wildcards := []backends.Event{r.event("r/*", "w")}
		for i := range 1100 { // more than may wait for a sweep
			wildcards = append(wildcards, r.event(fmt.Sprint("r/", i, "/*"), "w"))
		}
		if err := r.Write(t.Context(), wildcards...); !errors.Is(err, backends.ErrCorrupt) {
			t.Errorf("the wildcard gave %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.Write(ctx, r.event("r/good", "v")); err != nil {
			t.Errorf("a later write gave %v", err)
		}
		if err := r.Write(ctx, r.event("r/g$*", "swept")); err != nil {
			t.Errorf("a later wildcard gave %v", err)
		}
		r.expect("r/good", "r/good=swept")
		if err := r.Write(ctx, wildcards[0]); !errors.Is(err, backends.ErrCorrupt) {
			t.Errorf("a repeat of the first wildcard gave %v", err)
		}
		synctest.Wait()
		if _, err := ledger.Open(store, *r.Ledger().Settings()); err != nil {
			t.Errorf("a restart gave %v", err)
		}
		if t.Failed() {
			store.damaged = "" // or Close would not return
		}
	})
}
