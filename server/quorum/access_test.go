package quorum_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/server/storage"
)

const everything = ^filter.Message(0)

// guarded starts a storage of r/** whose neighbours are all under rules.
func guarded(t *testing.T, namespace string, defaultAllow bool, rules ...filter.Rule) *store {
	cfg := configFor(netcore.Router)
	cfg.Namespace = namespace
	cfg.Filters.Access = &filter.Access{DefaultAllow: defaultAllow, Policies: []filter.Policy{{Rules: rules}}}
	s := startWith(t, cfg).store(storage.Config{KeyExpr: "r/**", Complete: true})
	s.plant(put("r/open/k", "public", 1), put("r/secret/k", "hidden", 1))
	return s
}

func TestWritesAreJudgedAsPutsAndDeletes(t *testing.T) {
	for _, namespace := range []string{"", "site"} {
		prefix := map[string]string{"site": "site/"}[namespace]
		s := guarded(t, namespace, false, filter.Rule{Allow: true, Messages: filter.Put, KeyExprs: []string{prefix + "r/open/**"}})
		c, ctx := client.New(s.attach(), testkit.Patience), t.Context()

		must.Get(c.Put(ctx, prefix+"r/open/new", []byte("v"), 1))
		for _, err := range []error{
			errorOf(c.Put(ctx, prefix+"r/secret/k", []byte("v"), 1)),
			errorOf(c.Put(ctx, prefix+"r/**", []byte("v"), client.Here)),
			errorOf(c.Delete(ctx, prefix+"r/open/k", 1)),
			errorOf(c.Purge(ctx, prefix+"r/open/k", 0)),
			c.WriteBatch(ctx, []backends.Event{put(prefix+"r/open/k", "v", 2), put(prefix+"r/secret/k", "v", 2)}, 1),
		} {
			expectError(t, err, client.ErrDenied, "access control")
		}
		must.Get(c.Put(ctx, prefix+"r/open/new", []byte("w"), 1))
		must.Pass(t, c.WriteBatch(ctx, []backends.Event{put(prefix+"r/open/batched", "v", 2)}, 1))
		s.expectOwn("r/**", "r/open/batched=v", "r/open/k=public", "r/open/new=w", "r/secret/k=hidden")

		s.client = c
		if got, err := s.tryList(prefix + "r/open/k?_complete=1"); len(got) > 0 || !errors.Is(err, netcore.ErrDenied) {
			t.Errorf("one who may only put read %q, with error %v", got, err)
		}
	}
}

func TestReadsShowOnlyWhatIsAllowed(t *testing.T) {
	s := guarded(t, "", false,
		filter.Rule{Allow: true, Messages: filter.Query, KeyExprs: []string{"r/**"}},
		filter.Rule{Allow: true, Messages: filter.Reply, KeyExprs: []string{"r/open/**"}})
	s.client = client.New(s.attach(), testkit.Patience)
	s.expect("r/**", "r/open/k=public")
	s.expect("r/**?_complete=1", "r/open/k=public")
	s.expect("r/secret/k?_complete=1")
}

// A coordinator on another node gets no more from a replica than its link may.
func TestReplicaChecksItsCoordinator(t *testing.T) {
	s := guarded(t, "", true,
		filter.Rule{Messages: everything, KeyExprs: []string{"r/secret/**"}},
		filter.Rule{Allow: true, Messages: everything, KeyExprs: []string{"@varve/**"}})
	outside := startNode(t, s.node)
	outside.await("r/open/k", 1)

	expectError(t, errorOf(outside.tryList("r/**?_complete=1")), client.ErrDenied, "r/**")
	expectError(t, errorOf(outside.client.Put(t.Context(), "r/secret/k", nil, 1)), client.ErrDenied, "r/secret/k")
	expectError(t, outside.client.WriteBatch(t.Context(), []backends.Event{put("r/secret/k", "v", 2)}, 1), client.ErrDenied, "r/secret/k")

	// Denied keys do not take their batch down with them.
	var pending sync.WaitGroup
	for i := range 40 {
		pending.Go(func() {
			key := fmt.Sprint([]string{"r/open/", "r/secret/"}[i%2], i)
			_, writeErr := outside.client.Put(t.Context(), key, []byte("v"), 1)
			got, readErr := outside.tryList(key + "?_complete=1")
			if denied := i%2 == 1; errors.Is(writeErr, client.ErrDenied) != denied || errors.Is(readErr, client.ErrDenied) != denied ||
				slices.Equal(got, []string{key + "=v"}) == denied {
				t.Errorf("%s: write error %v; read %q, error %v", key, writeErr, got, readErr)
			}
		})
	}
	pending.Wait()
	s.expectOwn("r/secret/*", "r/secret/k=hidden")
}

func TestReplicaKeysAreClosedToARestrictedNeighbour(t *testing.T) {
	s := guarded(t, "", true, filter.Rule{Messages: everything, KeyExprs: []string{"r/secret/**"}})
	var errs []error
	for _, err := range s.attach().Get(t.Context(), "@varve/quorum/"+s.Ledger().ReplicaID().String()) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], netcore.ErrDenied) {
		t.Errorf("got %v", errs)
	}
}

// A key that the asker may not see must not take a place in its page. That would
// end its paging early, and show whether the hidden value passes a filter.
func TestPagesPassOverDeniedKeys(t *testing.T) {
	s := guarded(t, "", true, filter.Rule{Messages: filter.Query, KeyExprs: []string{"r/secret/**"}})
	s.plant(put("r/z", "public", 1))
	s.client = client.New(s.attach(), testkit.Patience)
	s.expect("r/**?_after=r/open/k;_limit=1", "r/z=public")
	s.expect("r/**?_after=r/open/k;_limit=1;_complete=1", "r/z=public")
}

// A replica behind a restricted link is neither given denied keys nor believed about them.
func TestCoordinatorChecksItsReplicas(t *testing.T) {
	cfg := configFor(netcore.Router)
	cfg.Filters.Access = &filter.Access{DefaultAllow: true, Policies: []filter.Policy{{Rules: []filter.Rule{
		{Messages: everything, KeyExprs: []string{"r/secret/**"}},
		{Allow: true, Messages: everything, KeyExprs: []string{"@varve/**"}},
	}}}}
	hub := startWith(t, cfg)
	outside := startNode(t, hub).store(storage.Config{KeyExpr: "r/**", Complete: true})
	outside.plant(put("r/secret/forged", "v", 1))
	hub.await("r/open/k", 1)

	must.Get(hub.client.Put(t.Context(), "r/open/k", []byte("v"), 1))
	hub.expect("r/open/*?_complete=1", "r/open/k=v")
	secret := put("r/secret/k", "v", 2)
	for _, err := range []error{
		errorOf(hub.client.Put(t.Context(), secret.Key, secret.Payload, 1)),
		errorOf(hub.client.Write(t.Context(), &secret, 1)),
		errorOf(hub.tryList("r/secret/forged?_complete=1")),
		errorOf(hub.tryList("r/**?_complete=1")),
	} {
		expectError(t, err, client.ErrDenied, "access control")
	}
	outside.expectOwn("r/**", "r/open/k=v", "r/secret/forged=v")
}
