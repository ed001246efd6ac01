package routing_test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
)

type config = testkit.Config

// denying keeps "s/secret/**" from every node but those with the given ids, and from REST.
func denying(trusted ...string) config {
	return config{"access_control": config{
		"enabled": true, "default_permission": "allow",
		"rules": []config{{
			"id": "secret", "permission": "deny", "flows": []string{"ingress"}, "key_exprs": []string{"s/secret/**"},
			"messages": []string{"put", "delete", "query", "declare_subscriber"},
		}},
		"subjects": []config{{"id": "anyone"}, {"id": "trusted", "zids": trusted}},
		"policies": []config{{"rules": []string{"secret"}, "subjects": []string{"anyone"}}},
	}}
}

var replicated = config{"complete": true, "replication": config{"interval": 1, "sub_intervals": 5, "hot": 6, "warm": 30, "propagation_delay": 50}}

func TestDeniedStaysDeniedByEveryRoad(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		server := testkit.StartVarve(t, denying("ad"), testkit.Storage("s", "s/**", replicated, config{"history": "all"}))
		admin := testkit.StockClient(t, server.Endpoint, config{"id": "ad"})
		guest := release.Start(t, "client", testkit.Connect(server.Endpoint))
		heard := guest.Subscribe("**")
		guest.Sync()
		admin.Put("s/secret/1", "classified")
		admin.Put("s/open/1", "public")
		if got := heard.Wait(1)[0].String(); got != "s/open/1=public" {
			t.Errorf("a wider subscriber heard %q", got)
		}

		admin.List("s/**") // which waits for its own puts to be stored
		if got := guest.List("s/**/@adv/**?_anyke"); !slices.Equal(got, []string{"s/open/1=public"}) {
			t.Errorf("a replay gave %q", got)
		}
		guest.Put("s/secret/1", "direct")
		guest.Put("s/*/1", "wider")
		guest.Delete("s/**")
		shown := testkit.Strings(slices.Concat(
			guest.Get("s/secret/1"), guest.Get("**"), guest.Get("**?_complete=1"), guest.Get("s/open/1?_anyke"),
			guest.Query(testkit.Query{Selector: "s/secret/1?_op=put", Payload: []byte("acknowledged")}), guest.Get("s/**?_op=purge"),
			guest.Get("@varve/**"), guest.Get("@zid/**"),
		))
		for _, request := range [][2]string{{"GET", "/s/secret/1"}, {"PUT", "/s/secret/1"}, {"PUT", "/s/*/1?_acks=0"}, {"DELETE", "/s/**"}} {
			if status, answer := server.HTTP(request[0], request[1], ""); status != http.StatusForbidden {
				t.Errorf("%v: %d %s", request, status, answer)
			}
		}
		_, answer := server.HTTP("GET", "/s/**", "")
		shown = append(shown, answer, server.CLI("export", "s/**").Stdout)
		for _, args := range [][]string{{"put", "s/secret/1", "cli"}, {"backup", filepath.Join(t.TempDir(), "backup")}} {
			if result := server.CLI(args...); result.Code != 1 {
				t.Errorf("%v: %+v", args, result)
			}
		}
		if all := strings.Join(shown, "\n"); strings.Contains(all, "classified") || strings.Contains(all, "Y2xhc3NpZmllZA") || !strings.Contains(all, "s/open/1=public") {
			t.Errorf("the guest was shown:\n%s", all)
		}
		if got := admin.List("s/**"); !slices.Equal(got, []string{"s/open/1=public", "s/secret/1=classified"}) {
			t.Errorf("the storage holds %q", got)
		}
	})
}

func TestAlignmentTakesNothingPastADenial(t *testing.T) {
	t.Parallel()
	storage := testkit.Storage("s", "s/**", replicated)
	guarded := testkit.StartVarve(t, denying("ad", "b1"), storage)
	admin := testkit.StockClient(t, guarded.Endpoint, config{"id": "ad"})
	admin.Put("s/secret/1", "classified")
	admin.Sync()
	stranger := testkit.StartVarve(t, storage, testkit.Connect(guarded.Endpoint))
	trusted := testkit.StartVarve(t, storage, testkit.Connect(guarded.Endpoint), config{"id": "b1"})
	testkit.EventuallyEqual(t, 1, func() int64 { return inspect.Storage(t, trusted).Keys })
	testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(guarded.Log(), "stopped a message between replicas") })
	// A get would not tell: another replica answers for one that has yet to finish a pull.
	if n := inspect.Storage(t, stranger).Keys; n != 0 {
		t.Errorf("the stranger holds %d keys", n)
	}
}

func TestRepairGivesNothingToAReplicaThatMayOnlyWrite(t *testing.T) {
	t.Parallel()
	storage := testkit.Storage("s", "s/**", replicated)
	guarded := testkit.StartVarve(t, storage, config{"access_control": config{
		"enabled": true, "default_permission": "allow",
		"rules": []config{
			{"id": "blind", "permission": "deny", "flows": []string{"ingress"}, "key_exprs": []string{"s/**"}, "messages": []string{"query", "declare_subscriber"}},
			{"id": "replicate", "permission": "allow", "key_exprs": []string{"@varve/**", "@zid/**", "@-digest/**"},
				"messages": []string{"put", "query", "reply", "declare_subscriber", "declare_queryable", "liveliness_token"}},
		},
		"subjects": []config{{"id": "edge", "zids": []string{"ed"}}},
		"policies": []config{{"rules": []string{"blind", "replicate"}, "subjects": []string{"edge"}}},
	}})
	guarded.CLI("put", "s/secret", "classified")
	edge := testkit.StartVarve(t, storage, testkit.Connect(guarded.Endpoint), config{"id": "ed"})
	testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(guarded.CLI("verify").Stdout, "s/secret at") })
	if result := guarded.CLI("verify", "--repair"); result.Code != 1 || !strings.Contains(result.Stderr, "access control") {
		t.Errorf("%+v", result)
	}
	if n := inspect.Storage(t, edge).Keys; n != 0 {
		t.Errorf("the edge holds %d keys", n)
	}
}

func TestTenantsStayApartInStoragesAndReplication(t *testing.T) {
	t.Parallel()
	plain, tenant := testkit.Storage("plain", "s/**", replicated), testkit.Storage("tenant", "s/@a/**", replicated)
	first := testkit.StartVarve(t, plain, tenant)
	writer := testkit.StockClient(t, first.Endpoint)
	for _, key := range []string{"s/1", "s/@a/1", "s/@b/1"} {
		writer.Put(key, "v")
	}
	writer.Put("s/*/1", "stray")
	writer.Delete("**")
	writer.Put("s/2", "v")
	writer.Sync()
	second := testkit.StartVarve(t, plain, tenant, testkit.Connect(first.Endpoint))
	for _, reader := range []*testkit.Stock{writer, testkit.StockClient(t, second.Endpoint)} {
		for _, c := range [][]string{
			{"s/@a/**", "s/@a/1=v"}, {"**", "s/2=v"}, {"s/**?_complete=2", "s/2=v"}, {"s/*/*"}, {"s/@b/**"},
		} {
			testkit.EventuallyEqual(t, c[1:], func() []string { return append([]string{}, reader.List(c[0])...) })
		}
	}
}

func TestReplicasConvergeUnderDefaultDeny(t *testing.T) {
	t.Parallel()
	common := []string{"put", "query", "reply", "declare_subscriber", "declare_queryable"}
	access := config{"access_control": config{
		"enabled": true, "default_permission": "deny",
		"rules": []config{
			{"id": "data", "permission": "allow", "key_exprs": []string{"s/**"}, "messages": append(common, "delete")},
			{"id": "replicate", "permission": "allow", "key_exprs": []string{"@varve/**", "@zid/**", "@-digest/**"}, "messages": append(common, "liveliness_token")},
		},
		"subjects": []config{{"id": "anyone"}, {"id": "replicas", "zids": []string{"b1", "b2"}}},
		"policies": []config{{"subjects": []string{"anyone"}, "rules": []string{"data"}}, {"subjects": []string{"replicas"}, "rules": []string{"data", "replicate"}}},
	}}
	storage := testkit.Storage("s", "s/**", replicated)
	first := testkit.StartVarve(t, access, storage, config{"id": "b1"})
	if result := first.CLI("put", "s/1", "early"); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	for path, want := range map[string]int{"ready": http.StatusOK, "status": http.StatusForbidden, "metrics": http.StatusForbidden} {
		if status, answer := first.HTTP("GET", "/@varve/"+path, ""); status != want {
			t.Errorf("%s: %d %.200s", path, status, answer)
		}
	}
	reader := testkit.StockClient(t, testkit.StartVarve(t, access, storage, config{"id": "b2"}, testkit.Connect(first.Endpoint)).Endpoint)
	for _, selector := range []string{"s/**", "s/**?_complete=2"} {
		testkit.EventuallyEqual(t, []string{"s/1=early"}, func() []string { return reader.List(selector) })
	}
}

func TestFiltersFromAFile(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		puts := []string{"put"}
		server := testkit.StartVarve(t, testkit.Storage("s", "s/**"), config{
			"namespace":       "site",
			"downsampling":    []config{{"messages": puts, "flows": []string{"egress"}, "rules": []config{{"key_expr": "slow", "freq": 0.001}}}},
			"low_pass_filter": []config{{"messages": puts, "key_exprs": []string{"small"}, "size_limit": 3}},
			"qos/network": []config{{
				"messages": []string{"put", "reply"}, "flows": []string{"egress"}, "key_exprs": []string{"site/**"}, "overwrite": config{"priority": "background"},
			}},
		})
		reader, writer := release.Start(t, "client", testkit.Connect(server.Endpoint)), release.Start(t, "client", testkit.Connect(server.Endpoint))
		heard := reader.Subscribe("**")
		reader.Sync()
		for _, put := range [][2]string{{"slow", "1"}, {"slow", "2"}, {"small", "1234"}, {"small", "123"}, {"s/1", "outside"}, {"site/s/1", "inside"}} {
			writer.Put(put[0], put[1])
		}
		got := heard.Wait(4)
		if !slices.Equal(testkit.Strings(got), []string{"slow=1", "small=123", "s/1=outside", "site/s/1=inside"}) || got[3].Priority != "background" {
			t.Errorf("got %q, the last at priority %s", testkit.Strings(got), got[3].Priority)
		}
		if got := writer.List("**"); !slices.Equal(got, []string{"site/s/1=inside"}) {
			t.Errorf("the storage holds %q", got)
		}
	})
}
