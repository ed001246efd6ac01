package link

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

var socketOptions = []string{"iface", "bind", "dscp", "so_sndbuf", "so_rcvbuf"}

// socketSettings are applied to an IP socket before it binds or connects.
type socketSettings struct {
	device  string
	dscp    int
	buffers Buffers
}

func settingsOf(e Endpoint, buffers Buffers) (socketSettings, error) {
	s := socketSettings{device: e.Options["iface"]}
	var errs [3]error
	s.dscp, errs[0] = e.Options.Int("dscp", 0)
	s.buffers.Send, errs[1] = e.Options.Int("so_sndbuf", buffers.Send)
	s.buffers.Receive, errs[2] = e.Options.Int("so_rcvbuf", buffers.Receive)
	return s, errors.Join(errs[:]...)
}

func (s socketSettings) control(network, _ string, raw syscall.RawConn) error {
	var err error
	controlErr := raw.Control(func(fd uintptr) {
		set := func(level, option, value int) {
			if value != 0 {
				err = errors.Join(err, setSocketOption(fd, level, option, value))
			}
		}
		set(syscall.SOL_SOCKET, syscall.SO_SNDBUF, s.buffers.Send)
		set(syscall.SOL_SOCKET, syscall.SO_RCVBUF, s.buffers.Receive)
		if network[len(network)-1] == '6' {
			set(syscall.IPPROTO_IPV6, ipv6TrafficClass, s.dscp)
		} else {
			set(syscall.IPPROTO_IP, syscall.IP_TOS, s.dscp)
		}
		if s.device != "" {
			err = errors.Join(err, bindToDevice(fd, s.device))
		}
	})
	return errors.Join(controlErr, err)
}

// dialerFor returns a dialer for network "tcp" or "udp". Leases find dead
// links, so the system's keep-alives stay off.
func dialerFor(network string, e Endpoint, buffers Buffers) (*net.Dialer, error) {
	settings, err := settingsOf(e, buffers)
	if err != nil {
		return nil, err
	}
	d := &net.Dialer{Control: settings.control, KeepAlive: -1}
	if from, set := e.Options["bind"]; set {
		if network == "tcp" {
			d.LocalAddr, err = net.ResolveTCPAddr(network, from)
		} else {
			d.LocalAddr, err = net.ResolveUDPAddr(network, from)
		}
		if err != nil {
			return nil, fmt.Errorf("option bind: %w", err)
		}
	}
	return d, nil
}

func listenConfigFor(e Endpoint, buffers Buffers) (*net.ListenConfig, error) {
	settings, err := settingsOf(e, buffers)
	return &net.ListenConfig{Control: settings.control, KeepAlive: -1}, err
}

// family narrows network to IPv4 for an IPv4 address. Go would otherwise open
// 0.0.0.0 to IPv6 as well.
func family(network string, e Endpoint) string {
	if ip, err := netip.ParseAddr(e.host()); err == nil && ip.Is4() {
		return network + "4"
	}
	return network
}

// ipInfo fills in what every link over IP has in common.
func ipInfo(protocol string, local, remote net.Addr) Info {
	own := addrPort(local).Addr()
	// A datagram socket on a wildcard address serves every interface, but each of
	// its links only the one that leads to the other side. Connecting sends nothing.
	if own.IsUnspecified() {
		if probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addrPort(remote))); err == nil {
			own = addrPort(probe.LocalAddr()).Addr()
			_ = probe.Close()
		}
	}
	return Info{
		Protocol: protocol, Local: protocol + "/" + local.String(), Remote: protocol + "/" + remote.String(),
		Interfaces: InterfacesOf(own),
	}
}

// InterfacesOf names the network interfaces that hold a local address.
func InterfacesOf(local netip.Addr) (names []string) {
	own := local.Unmap().WithZone("")
	for _, a := range interfaceAddresses() {
		if a.Addr == own || own.IsLoopback() && a.Addr.IsLoopback() {
			names = append(names, a.Name)
		}
	}
	return slices.Compact(names)
}

// ipLocators lists where a listener can be reached. A wildcard address stands
// for those of the machine's interfaces, and for loopback only if it has no other.
func ipLocators(e Endpoint, bound net.Addr) []string {
	at := addrPort(bound)
	if !at.Addr().IsUnspecified() {
		return []string{e.at(at.String())}
	}
	var locators []string
	for _, a := range interfaceAddresses() {
		device := e.Options["iface"]
		if a.Addr.IsGlobalUnicast() && (a.Addr.Is4() || at.Addr().Is6()) && (device == "" || device == a.Name) {
			locators = append(locators, e.at(netip.AddrPortFrom(a.Addr, at.Port()).String()))
		}
	}
	if locators == nil {
		return []string{e.at(fmt.Sprint("127.0.0.1:", at.Port()))}
	}
	return locators
}

func addrPort(a net.Addr) netip.AddrPort {
	at := a.(interface{ AddrPort() netip.AddrPort }).AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

// interfaceAddresses lists the addresses of the interfaces that are up. It
// leaves out any that the system will not describe.
func interfaceAddresses() []Interface {
	var list []Interface
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && i.Flags&net.FlagUp != 0 {
				list = append(list, Interface{i, prefix.Addr()})
			}
		}
	}
	return list
}
