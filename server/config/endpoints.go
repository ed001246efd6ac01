package config

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/server/config/internal/tree"
)

// DefaultEndpoint is where a router listens, and a client connects, by default.
const DefaultEndpoint = "tcp/127.0.0.1:7447"

var defaultListen = map[netcore.Mode][]string{
	netcore.Router: {DefaultEndpoint},
	netcore.Peer:   {"tcp/127.0.0.1:0"},
}

func readListen(v value, node *netcore.Config) {
	mode := node.Mode.String()
	readRetry(v, mode, &node.ListenRetry)
	if !list(v.get("endpoints").forMode(mode), &node.Listen, readEndpoint) && node.Mode != netcore.Client {
		node.Listen = slices.Clone(defaultListen[node.Mode])
		v.hint("Zenoh is open to this host only; to let others in, give -l tcp/0.0.0.0:7447 or set listen.endpoints")
	}
}

func readConnect(v value, node *netcore.Config) {
	mode := node.Mode.String()
	readRetry(v, mode, &node.ConnectRetry)
	for _, item := range v.get("endpoints").forMode(mode).items() {
		group := []value{item}
		if item.isKind(tree.Object) {
			choice(item.get("strategy"), new(bool), map[string]bool{"allOf": true, "oneOf": true})
			group = item.get("locators").required().items()
		}
		for _, endpoint := range group {
			node.Connect = append(node.Connect, readEndpoint(endpoint))
		}
	}
}

func readEndpoint(v value) (endpoint string) {
	parsed(v, &endpoint, func(s string) (string, error) { return s, CheckEndpoint(s) })
	return endpoint
}

// CheckEndpoint reports what is wrong with an endpoint's text.
func CheckEndpoint(endpoint string) error { return new(transport.Config).CheckEndpoint(endpoint) }

// Locator returns an endpoint without its settings, which may hold secrets.
func Locator(endpoint string) string {
	locator, _, _ := strings.Cut(endpoint, "#")
	return locator
}

// reachesOut reports whether other hosts can connect to an endpoint over IP.
func reachesOut(endpoint string) bool {
	address, _, _ := strings.Cut(Locator(endpoint), "?")
	_, address, _ = strings.Cut(address, "/")
	host, _, err := net.SplitHostPort(address)
	if err != nil || host == "localhost" {
		return false
	}
	ip, err := netip.ParseAddr(host)
	return err != nil || !ip.IsLoopback()
}

func readRetry(v value, mode string, retry *netcore.Retry) {
	if timeout := v.get("timeout_ms").forMode(mode); timeout.isKind(tree.Number) && timeout.node.Text[0] == '-' {
		retry.Timeout = -1
	} else {
		timeout.duration(&retry.Timeout, time.Millisecond)
	}
	v.get("exit_on_failure").forMode(mode).boolean(&retry.ExitOnFailure)
	v.get("retry", "period_init_ms").forMode(mode).duration(&retry.InitialPeriod, time.Millisecond)
	v.get("retry", "period_max_ms").forMode(mode).duration(&retry.MaxPeriod, time.Millisecond)
	factor := v.get("retry", "period_increase_factor").forMode(mode)
	if factor.number(&retry.Factor) && retry.Factor < 1 {
		factor.fail("want 1 or more")
	}
}

func parseGroupAddress(s string) (string, error) {
	if address, err := netip.ParseAddrPort(s); err != nil || !address.Addr().IsMulticast() {
		return "", errors.New("want a multicast address and a port, such as 224.0.0.224:7446")
	}
	return s, nil
}
