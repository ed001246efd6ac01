package netcore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/netcore"
)

func TestDiscoveryLetsInNobodyWhomListenersRefuse(t *testing.T) {
	for name, c := range map[string]struct {
		guard      tweak
		neighbours int
	}{
		"open":         {func(*netcore.Config) {}, 2},
		"passwords":    {func(c *netcore.Config) { c.Transport.Auth.Users = map[string]string{"a": "b"} }, 1},
		"certificates": {func(c *netcore.Config) { c.Transport.Link.TLS.Mutual = true }, 1},
	} {
		simulate(t, func(n *network) {
			n.router("a1")
			n.peer("b2", via("a1"), func(c *netcore.Config) { c.Scouting.Gossip.Autoconnect.Modes = nil })
			guarded := n.peer("b1", via("a1"), c.guard)
			if pass(time.Second); len(guarded.Node().Neighbours()) != c.neighbours {
				n.Errorf("%s: the neighbours are %v", name, guarded.Node().Neighbours())
			}
		})
	}
}

// What a node takes before routing meets no declaration, so the namespace alone guards it.
func TestNoWildcardEntersATenantsNamespace(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) { c.Namespace = "site/@tenant/s" })
		var taken log
		router.Node().TakeWrites(
			func(parameters string) bool { return strings.Contains(parameters, "_op") },
			func(q *netcore.Query) { taken.add("%s", q.Key) })
		s := n.client("c1", "a1")
		for key, want := range map[string][]string{
			"**": nil, "site/**": nil, "*/*/s/k": nil, "**/@other/**": nil, "other/**/@tenant/**": nil, "*/@tenant": nil,
			"**/@tenant/s/k": {"k"}, "*/@tenant/**": {"**"}, "site/@tenant/*/k": {"k"},
		} {
			ask(s, key+"?_op=delete")
			n.expect(taken.take(), want...)
		}
	})
}
