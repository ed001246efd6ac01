package links

import (
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore/link"
)

// Each case has an owner and a guest, who differ only in what the subject selects by.
func TestSubjectsSelectByUserCertificateAndInterface(t *testing.T) {
	ca, loopback := newAuthority(t), link.InterfacesOf(netip.MustParseAddr("127.0.0.1"))
	dictionary, secure, socket := users(t, "owner:one\nguest:two\n"), "tls/"+testkit.Address(t), "unixsock-stream/"+shortPath(t)
	for name, c := range map[string]struct {
		subject, server, owner, guest config
		// endpoint is the owner's, and with shared set the guest's too.
		endpoint    string
		shared      bool
		consoleSees bool
	}{
		"user": {
			subject: config{"usernames": []string{"guest"}}, server: dictionary,
			owner: login("owner", "one"), guest: login("guest", "two"), endpoint: testkit.Endpoint(t), shared: true,
		},
		"certificate": {
			subject: config{"cert_common_names": []string{"guest"}}, server: ca.mutual("router"),
			owner: ca.mutual("owner"), guest: ca.mutual("guest"), endpoint: secure, shared: true,
			consoleSees: true, // an HTTP caller has no certificate
		},
		"interface": {subject: config{"interfaces": loopback}, endpoint: socket},
	} {
		t.Run(name, func(t *testing.T) {
			server := alsoOn(testkit.NewVarve(t, c.server, testkit.Storage("s", "s/**"), config{"access_control": config{
				"enabled": true, "default_permission": "allow",
				"rules": []config{{
					"id": "r", "permission": "deny", "key_exprs": []string{"s/secret/**"}, "messages": []string{"put", "delete", "query", "declare_subscriber"},
				}},
				"subjects": []config{rig.Merge(config{"id": "s"}, c.subject)},
				"policies": []config{{"rules": []string{"r"}, "subjects": []string{"s"}}},
			}}), c.endpoint)
			owner := testkit.StockClient(t, c.endpoint, c.owner)
			guest := testkit.StockClient(t, map[bool]string{true: c.endpoint, false: server.Endpoint}[c.shared], c.guest)
			heard := guest.Subscribe("**")
			guest.Sync()
			owner.Put("s/secret/1", "classified")
			owner.Put("s/open", "public")
			if got := heard.Wait(1)[0].String(); got != "s/open=public" {
				t.Errorf("the guest heard %q", got)
			}
			owner.List("s/**") // which waits for its own puts to be stored
			guest.Put("s/secret/1", "changed")
			guest.Delete("s/**")
			if got := guest.List("**"); !slices.Equal(got, []string{"s/open=public"}) {
				t.Errorf("the guest got %q", got)
			}
			if got := owner.List("**"); !slices.Equal(got, []string{"s/open=public", "s/secret/1=classified"}) {
				t.Errorf("the owner got %q", got)
			}
			_, listing := server.HTTP("GET", "/@varve/console/keys?prefix=s/", "", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("guest:two")))
			if !strings.Contains(listing, "s/open") || strings.Contains(listing, "s/secret") != c.consoleSees {
				t.Errorf("the console lists %s", listing)
			}
		})
	}
}

func TestRouterRefusesToBePutInASubregion(t *testing.T) {
	t.Parallel()
	varve := testkit.StartVarve(t)
	testkit.StartStock(t, "router", testkit.Connect(varve.Endpoint), config{
		"gateway/south": []config{{"filters": []config{{"modes": []string{"router"}}}}},
	})
	logs(t, varve, "gateway.south")
	if _, status := varve.HTTP("GET", "/@varve/status", ""); !strings.Contains(status, `"neighbours":[]`) {
		t.Errorf("it was let in: %s", status)
	}
}
