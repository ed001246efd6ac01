// Package scouting finds Zenoh nodes on the local network. A node sends SCOUT
// to a multicast group, and each node of a wanted role answers it with HELLO.
package scouting

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

const (
	// Scouts follow each other after a pause that doubles from first to last.
	firstPause, lastPause = time.Second, 8 * time.Second
	// maxAnswers is the most HELLOs that a node sends in a second. They are
	// larger than the scouts, whose source address may be forged.
	maxAnswers = 1000
)

// Config says where to scout.
type Config struct {
	// Address is the group and port, usually "224.0.0.224:7446".
	Address string
	// Interface is "auto", or names or addresses with commas between.
	Interface string
	TTL       int
}

func (c Config) resolve() (group netip.AddrPort, interfaces []link.Interface, err error) {
	if group, err = netip.ParseAddrPort(c.Address); err != nil || !group.Addr().IsMulticast() {
		return group, nil, fmt.Errorf("scouting address %q is not a multicast address and a port", c.Address)
	}
	interfaces, err = link.MulticastInterfaces(group.Addr(), c.Interface)
	return group, interfaces, err
}

// Scout asks for nodes of the given roles again and again until ctx ends. It
// calls found, on the caller's goroutine, for each answer, repeats included,
// and stops early if found returns false.
func Scout(ctx context.Context, c Config, modes wire.Mode, found func(wire.Hello) bool) error {
	group, interfaces, err := c.resolve()
	if err != nil {
		return err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var sockets []*net.UDPConn
	answers := make(chan wire.Hello)
	for _, via := range interfaces {
		socket, socketErr := link.GroupSender(via, c.TTL)
		if err = errors.Join(err, socketErr); socketErr == nil {
			sockets = append(sockets, socket)
			context.AfterFunc(ctx, func() { _ = socket.Close() })
			readers.Go(func() { readAnswers(ctx, socket, answers) })
		}
	}
	if sockets == nil {
		return err
	}

	scout := (&wire.Scout{Version: wire.Version, Modes: modes}).Append(nil)
	next := time.NewTimer(0)
	defer next.Stop()
	for pause := firstPause; ; {
		select {
		case <-ctx.Done():
			return nil
		case hello := <-answers:
			if hello.Mode&modes != 0 && !found(hello) {
				return nil
			}
		case <-next.C:
			for _, socket := range sockets {
				_, _ = socket.WriteToUDPAddrPort(scout, group) // an interface that is down may come back
			}
			next.Reset(pause)
			pause = min(2*pause, lastPause)
		}
	}
}

func readAnswers(ctx context.Context, socket *net.UDPConn, answers chan<- wire.Hello) {
	buffer := make([]byte, math.MaxUint16)
	for ctx.Err() == nil {
		n, _ := socket.Read(buffer)
		var hello wire.Hello
		if _, err := hello.Decode(buffer[:n]); err == nil && hello.Version == wire.Version {
			select {
			case answers <- hello:
			case <-ctx.Done():
			}
		}
	}
}

// Responder answers the scouts that look for one node's role.
type Responder struct{ receiver *link.GroupReceiver }

// NewResponder joins the scouting group.
func NewResponder(c Config) (*Responder, error) {
	group, interfaces, err := c.resolve()
	if err != nil {
		return nil, err
	}
	receiver, err := link.NewGroupReceiver(group.Port(), []netip.Addr{group.Addr()}, interfaces)
	if err != nil {
		return nil, err
	}
	return &Responder{receiver}, nil
}

// Run answers until ctx ends, and then leaves the group.
func (r *Responder) Run(ctx context.Context, id hlc.ID, mode wire.Mode, locators func() []string) {
	defer r.receiver.Close()
	defer context.AfterFunc(ctx, func() { _ = r.receiver.Close() })()
	var (
		buffer   = make([]byte, math.MaxUint16)
		hello    []byte
		second   time.Time // when hello was made
		answered int
	)
	for ctx.Err() == nil {
		n, from, _ := r.receiver.Receive(buffer)
		var scout wire.Scout
		if _, err := scout.Decode(buffer[:n]); err != nil || scout.Version != wire.Version || scout.Modes&mode == 0 || scout.ID == id {
			continue
		}
		if time.Since(second) > time.Second {
			hello = (&wire.Hello{Version: wire.Version, ID: id, Mode: mode, Locators: farthestFirst(locators())}).Append(hello[:0])
			second, answered = time.Now(), 0
		}
		if answered++; answered <= maxAnswers {
			_ = r.receiver.Reply(hello, from) // the scout will ask again
		}
	}
}

// farthestFirst puts last the locators that mean something else on another host.
func farthestFirst(locators []string) []string {
	rank := func(locator string) int {
		if e, err := link.ParseEndpoint(locator); err != nil || e.IsLocal() {
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(locators), func(a, b string) int { return rank(a) - rank(b) })
}
