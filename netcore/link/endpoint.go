package link

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// maxLocator is the length in bytes of the longest locator.
const maxLocator = 255

// Endpoint is a place to listen on or connect to, written
// "protocol/address?metadata#options", as in "tcp/10.0.0.1:7447?prio=1-4#iface=eth0".
type Endpoint struct {
	Protocol string
	Address  string
	// Metadata is announced to other nodes. Options are not: they may hold keys.
	Metadata, Options Parameters
}

// ParseEndpoint reads the text form.
func ParseEndpoint(text string) (Endpoint, error) {
	locator, options, _ := strings.Cut(strings.TrimSpace(text), "#")
	place, metadata, _ := strings.Cut(locator, "?")
	protocol, address, _ := strings.Cut(place, "/")
	if protocol == "" || address == "" || strings.Contains(protocol, ":") {
		return Endpoint{}, fmt.Errorf("invalid endpoint %q: want protocol/address, as in tcp/127.0.0.1:7447", locator)
	}
	if len(locator) > maxLocator {
		return Endpoint{}, fmt.Errorf("invalid endpoint %.40q...: it is over %d bytes before any '#'", locator, maxLocator)
	}
	e := Endpoint{strings.ToLower(protocol), address, parseParameters(metadata), parseParameters(options)}
	if err := e.checkAddress(); err != nil {
		return Endpoint{}, fmt.Errorf("invalid endpoint %q: %w", locator, err)
	}
	return e, nil
}

func (e Endpoint) overIP() bool {
	return slices.Contains([]string{"tcp", "tls", "udp", "quic", "ws"}, e.Protocol)
}

func (e Endpoint) checkAddress() error {
	if !e.overIP() {
		return nil
	}
	_, port, err := net.SplitHostPort(e.Address)
	if err != nil {
		return errors.New("want host:port, with an IPv6 address in brackets")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("port %q is not a number from 0 to 65535", port)
	}
	return nil
}

// String returns the locator: the endpoint without its options, in the normal
// form that other nodes expect.
func (e Endpoint) String() string { return e.at(e.Address) }

// at returns the locator with another address.
func (e Endpoint) at(address string) string {
	if len(e.Metadata) == 0 {
		return e.Protocol + "/" + address
	}
	return e.Protocol + "/" + address + "?" + e.Metadata.String()
}

// host returns the part of an IP endpoint's address before the port.
func (e Endpoint) host() string {
	host, _, _ := net.SplitHostPort(e.Address)
	return host
}

// IsLocal reports whether only this machine can reach a listener on e.
func (e Endpoint) IsLocal() bool {
	if !e.overIP() {
		return e.Protocol != "serial"
	}
	ip, err := netip.ParseAddr(e.host())
	return err == nil && ip.IsLoopback() || strings.EqualFold(e.host(), "localhost")
}

// IsMulticast reports whether e names a multicast group.
func (e Endpoint) IsMulticast() bool {
	ip, err := netip.ParseAddr(e.host())
	return e.Protocol == "udp" && err == nil && ip.IsMulticast()
}

// Parameters is a list written "name=value;name=value".
type Parameters map[string]string

func parseParameters(text string) Parameters {
	p := Parameters{}
	for item := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(item, "=")
		if _, repeated := p[name]; name != "" && !repeated {
			p[name] = value
		}
	}
	return p
}

// String returns the text form, sorted by name.
func (p Parameters) String() string {
	items := slices.Sorted(maps.Keys(p))
	for i, name := range items {
		if p[name] != "" {
			items[i] += "=" + p[name]
		}
	}
	return strings.Join(items, ";")
}

// Int returns the named whole number, or fallback if it is absent.
func (p Parameters) Int(name string, fallback int) (int, error) {
	text, set := p[name]
	if !set {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 0, 0)
	if err != nil {
		return 0, fmt.Errorf("option %s is %q: want a whole number", name, text)
	}
	return int(n), nil
}

// Bool returns the named switch, or fallback if it is absent.
func (p Parameters) Bool(name string, fallback bool) (bool, error) {
	text, set := p[name]
	if !set {
		return fallback, nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("option %s is %q: want true or false", name, text)
	}
	return on, nil
}
