// Package testkit gives tests real things to test against: varve processes,
// a zenohd, stock Zenoh nodes, and a relay that fails as a network does.
//
// All of it stays on the loopback interface, fails the test when it cannot do
// its job, and ends with the test. A failed test shows each process's log.
package testkit

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

// Patience bounds every wait for something that should happen at once.
const Patience = rig.Patience

// Config is part of a Zenoh configuration. A key may be a path.
type Config = rig.Config

// Parts of a configuration, for servers and stock nodes alike.
var (
	Listen  = rig.Listen
	Connect = rig.Connect
	Storage = rig.Storage
)

// Eventually waits until check returns nil, and fails with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	must.Pass(t, rig.Poll(Patience, check))
}

// EventuallyEqual waits until get returns want.
func EventuallyEqual[T any](t testing.TB, want T, get func() T) {
	t.Helper()
	Eventually(t, func() error {
		if got := get(); !reflect.DeepEqual(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

// Address returns "127.0.0.1:port" with a port that is the test's alone.
func Address(t testing.TB) string {
	t.Helper()
	port, err := rig.ReservePort()
	must.Pass(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

// Endpoint returns "tcp/" and an Address.
func Endpoint(t testing.TB) string {
	t.Helper()
	return "tcp/" + Address(t)
}

// Tool returns the path of a program in the tools folder, which the given make
// target installs.
func Tool(t testing.TB, name, target string) string {
	t.Helper()
	path, err := rig.Tool(name, target)
	must.Pass(t, err)
	return path
}

// StartRelay returns a relay to the address target.
func StartRelay(t testing.TB, target string) *rig.Relay {
	t.Helper()
	relay, err := rig.NewRelay(target)
	must.Pass(t, err)
	t.Cleanup(relay.Close)
	return relay
}

// Stamp returns a timestamp that a stock node can send exactly.
func Stamp(at time.Time) hlc.Timestamp {
	return hlc.Timestamp{Time: hlc.FromTime(at), ID: hlc.ID{1}}
}

// showLog prints the end of a log if the test has failed.
func showLog(t testing.TB, name, log string) {
	const maxBytes = 8 << 10
	if t.Failed() && log != "" {
		t.Logf("log of %s:\n%s", name, log[max(0, len(log)-maxBytes):])
	}
}
