package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
)

// Ports come from below the range that systems hand out by themselves, so no
// outgoing connection and no listener on port 0 can take one.
const (
	firstPort = 10000
	portCount = 10000
)

// Port is a loopback port that no other user of this package gets, in any
// process, until it is released. A server can be restarted on it.
type Port struct {
	Number int
	// lock listens on Number+portCount. The system frees it if we die.
	lock net.Listener
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// unused tries the port. Holding ForkLock keeps a child that is being started
// from inheriting the trial socket, and so from holding the port a little longer.
func unused(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	trial, err := net.Listen("tcp", loopback(port))
	return err == nil && trial.Close() == nil
}

// ReservePort returns a port on which nothing listens.
func ReservePort() (*Port, error) {
	for range portCount {
		number := firstPort + rand.IntN(portCount)
		lock, err := net.Listen("tcp", loopback(number+portCount))
		if err != nil {
			continue
		}
		if unused(number) {
			return &Port{Number: number, lock: lock}, nil
		}
		_ = lock.Close()
	}
	return nil, errors.New("no free port on the loopback interface")
}

// Address returns "127.0.0.1:port".
func (p *Port) Address() string { return loopback(p.Number) }

// Release lets others have the port.
func (p *Port) Release() { _ = p.lock.Close() }
