package link

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Interface is a network interface with one of its addresses.
type Interface struct {
	net.Interface
	Addr netip.Addr
}

// MulticastInterfaces finds where to use a group. The choice is a list of
// names or addresses with commas between, or "auto" for every interface that
// can multicast.
func MulticastInterfaces(group netip.Addr, choice string) ([]Interface, error) {
	usable := slices.DeleteFunc(interfaceAddresses(), func(i Interface) bool { return i.Addr.Is4() != group.Is4() })
	var chosen []Interface
	if choice == "auto" || choice == "" {
		chosen = slices.DeleteFunc(usable, func(i Interface) bool { return i.Flags&net.FlagMulticast == 0 })
		if len(chosen) == 0 {
			return nil, errors.New("no network interface can multicast")
		}
		return slices.CompactFunc(chosen, func(a, b Interface) bool { return a.Index == b.Index }), nil
	}
	for name := range strings.SplitSeq(choice, ",") {
		name = strings.TrimSpace(name)
		at := slices.IndexFunc(usable, func(i Interface) bool { return i.Name == name || i.Addr.String() == name })
		if at < 0 {
			return nil, fmt.Errorf("no interface %q is up with an address for group %s", name, group)
		}
		chosen = append(chosen, usable[at])
	}
	return chosen, nil
}

// groupOptions is what IPv4 and IPv6 sockets have in common.
type groupOptions interface {
	JoinGroup(*net.Interface, net.Addr) error
	SetMulticastInterface(*net.Interface) error
	SetMulticastLoopback(bool) error
}

// GroupSender returns a socket that sends to groups through one interface, at
// most ttl hops far, and that takes the unicast answers.
func GroupSender(via Interface, ttl int) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(via.Addr.WithZone(via.Name), 0)))
	if err != nil {
		return nil, err
	}
	var options groupOptions
	if via.Addr.Is4() {
		p := ipv4.NewPacketConn(conn)
		options, err = p, p.SetMulticastTTL(ttl)
	} else {
		p := ipv6.NewPacketConn(conn)
		options, err = p, p.SetMulticastHopLimit(ttl)
	}
	if err := errors.Join(err, options.SetMulticastInterface(&via.Interface), options.SetMulticastLoopback(true)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// GroupReceiver takes what is sent to its groups on its interfaces.
type GroupReceiver struct {
	conn       *net.UDPConn
	groups     []netip.Addr
	interfaces []Interface
	// read also says where a datagram was going and came in, if the system does.
	read func(b []byte) (n int, from net.Addr, to net.IP, index int, err error)
}

// NewGroupReceiver joins groups, which share a port, on at least one interface.
// Other processes may do the same.
func NewGroupReceiver(port uint16, groups []netip.Addr, interfaces []Interface) (*GroupReceiver, error) {
	network := "udp6"
	if groups[0].Is4() {
		network = "udp4"
	}
	address := func(group netip.Addr) *net.UDPAddr { return net.UDPAddrFromAddrPort(netip.AddrPortFrom(group, port)) }
	conn, err := net.ListenMulticastUDP(network, &interfaces[0].Interface, address(groups[0]))
	if err != nil {
		return nil, err
	}
	r := &GroupReceiver{conn: conn, groups: groups, interfaces: interfaces}
	options := r.prepare()
	_ = options.SetMulticastLoopback(true) // on Windows it is the receiver's choice
	_ = conn.SetReadBuffer(udpBuffers.Receive)
	for i, via := range interfaces {
		for j, group := range groups {
			if i+j > 0 {
				err = errors.Join(err, options.JoinGroup(&via.Interface, address(group)))
			}
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return r, nil
}

func (r *GroupReceiver) prepare() groupOptions {
	if r.groups[0].Is4() {
		p := ipv4.NewPacketConn(r.conn)
		_ = p.SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true)
		r.read = func(b []byte) (int, net.Addr, net.IP, int, error) {
			n, details, from, err := p.ReadFrom(b)
			details = cmp.Or(details, new(ipv4.ControlMessage))
			return n, from, details.Dst, details.IfIndex, err
		}
		return p
	}
	p := ipv6.NewPacketConn(r.conn)
	_ = p.SetControlMessage(ipv6.FlagDst|ipv6.FlagInterface, true)
	r.read = func(b []byte) (int, net.Addr, net.IP, int, error) {
		n, details, from, err := p.ReadFrom(b)
		details = cmp.Or(details, new(ipv6.ControlMessage))
		return n, from, details.Dst, details.IfIndex, err
	}
	return p
}

// Receive waits for a datagram. The socket is bound to its port on every
// address, so it passes over those for other groups, interfaces or this host.
func (r *GroupReceiver) Receive(b []byte) (n int, from netip.AddrPort, err error) {
	for {
		n, source, to, index, err := r.read(b)
		if err != nil {
			return 0, netip.AddrPort{}, err
		}
		group, known := netip.AddrFromSlice(to)
		arrivedBy := func(i Interface) bool { return i.Index == index }
		if !known || slices.Contains(r.groups, group.Unmap()) && slices.ContainsFunc(r.interfaces, arrivedBy) {
			return n, addrPort(source), nil
		}
	}
}

// Reply sends a datagram to one address.
func (r *GroupReceiver) Reply(b []byte, to netip.AddrPort) error {
	_, err := r.conn.WriteToUDPAddrPort(b, to)
	return err
}

// Close leaves the groups.
func (r *GroupReceiver) Close() error { return r.conn.Close() }

// Group is a link to all the members of a multicast group.
type Group struct {
	receiver *GroupReceiver
	sender   *net.UDPConn
	address  netip.AddrPort
	info     Info
}

// Join becomes a member of the group that e names.
func (c *Config) Join(e Endpoint) (*Group, error) {
	if err := c.Check(e); err != nil {
		return nil, err
	}
	address, addressErr := netip.ParseAddrPort(e.Address)
	choice := e.Options["iface"]
	if bind, set := e.Options["bind"]; set {
		choice = Endpoint{Address: bind}.host()
	}
	interfaces, interfaceErr := MulticastInterfaces(address.Addr(), choice)
	ttl, ttlErr := e.Options.Int("ttl", 1)
	err := errors.Join(addressErr, interfaceErr, ttlErr)
	groups := []netip.Addr{address.Addr()}
	for text := range strings.FieldsFuncSeq(e.Options["join"], func(r rune) bool { return r == '|' }) {
		group, groupErr := netip.ParseAddr(text)
		groups, err = append(groups, group), errors.Join(err, groupErr)
	}
	if err != nil {
		return nil, err
	}
	g := &Group{address: address}
	if g.sender, err = GroupSender(interfaces[0], ttl); err != nil {
		return nil, err
	}
	if g.receiver, err = NewGroupReceiver(address.Port(), groups, interfaces[:1]); err != nil {
		_ = g.sender.Close()
		return nil, err
	}
	g.info = udpInfo(g.sender.LocalAddr(), net.UDPAddrFromAddrPort(address))
	return g, nil
}

// Receive waits for a batch from any member, this one included.
func (g *Group) Receive(b []byte) (n int, from netip.AddrPort, err error) {
	return g.receiver.Receive(b)
}

// Read is Receive without the sender.
func (g *Group) Read(b []byte) (int, error) {
	n, _, err := g.Receive(b)
	return n, err
}

// Write sends a batch to every member.
func (g *Group) Write(b []byte) (int, error) { return g.sender.WriteToUDPAddrPort(b, g.address) }

// Info describes the link.
func (g *Group) Info() Info { return g.info }

// Close leaves the group.
func (g *Group) Close() error { return errors.Join(g.receiver.Close(), g.sender.Close()) }
