// Package links checks each kind of link, and what the handshake can agree on,
// between the varve binary and stock Zenoh nodes.
package links

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

type config = testkit.Config

// hears sends probes until the subscriber has one, so that the route is known
// to stand, however long a link or declaration takes.
func hears(t *testing.T, from *testkit.Stock, key string, heard *testkit.Stream[testkit.Sample]) {
	t.Helper()
	before := len(heard.All())
	testkit.Eventually(t, func() error {
		if from.Put(key, "probe"); len(heard.All()) == before {
			return errors.New("no sample on " + key + " has arrived")
		}
		return nil
	})
}

// exchange passes samples, and a query with its reply, each way between two
// nodes. The payloads, of which half compresses, have the given size.
func exchange(t *testing.T, a, b *testkit.Stock, size int) {
	t.Helper()
	payload := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload[:size/2])
	for key, ends := range map[string][2]*testkit.Stock{"there": {a, b}, "back": {b, a}} {
		from, to := ends[0], ends[1]
		asked := to.Answer(testkit.Queryable{Key: key, Replies: []testkit.Reply{{Sample: testkit.Sample{Payload: payload}}}})
		samples, probes := to.Subscribe(key), to.Subscribe(key+"/probe")
		hears(t, from, key+"/probe", probes)

		from.Send(testkit.Sample{Key: key, Payload: payload}, testkit.Sample{Key: key, Delete: true})
		if got := samples.Wait(2); !bytes.Equal(got[0].Payload, payload) || !got[1].Delete {
			t.Errorf("%s: got %d bytes, and then %.20v", key, len(got[0].Payload), got[1])
		}
		replies := from.Query(testkit.Query{Selector: key, Payload: payload, QoS: testkit.QoS{Priority: "real_time"}})
		if len(replies) != 1 || !bytes.Equal(replies[0].Payload, payload) || !bytes.Equal(asked.Wait(1)[0].Payload, payload) {
			t.Errorf("%s: the query got %.60v", key, replies)
		}
	}
}

// alsoOn starts a server that listens on further endpoints.
func alsoOn(s *testkit.Server, endpoints ...string) *testkit.Server {
	s.Config = rig.Merge(s.Config, testkit.Listen(append([]string{s.Endpoint}, endpoints...)...))
	s.Start()
	return s
}

// setting is a way to connect two nodes.
type setting struct {
	endpoint         string
	listener, dialer config
	// size is that of a message that needs fragments, yet is safe from loss.
	size int
}

// bothWays runs a setting with a stock node as the dialer, and as the listener.
func bothWays(t *testing.T, release testkit.Release, prepare func(*testing.T) setting) {
	t.Run("stock dials", func(t *testing.T) {
		s := prepare(t)
		varve := alsoOn(testkit.NewVarve(t, s.listener), s.endpoint)
		remote := release.Start(t, "client", testkit.Connect(s.endpoint), s.dialer)
		exchange(t, remote, testkit.StockClient(t, varve.Endpoint, s.dialer), s.size)
	})
	t.Run("varve dials", func(t *testing.T) {
		s := prepare(t)
		remote := release.Start(t, "router", testkit.Listen(s.endpoint), s.listener)
		varve := testkit.StartVarve(t, testkit.Connect(s.endpoint), s.listener, s.dialer)
		exchange(t, remote, testkit.StockClient(t, varve.Endpoint, s.dialer), s.size)
	})
}

// shortPath returns a path that fits a Unix socket's address.
func shortPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "varve")
	must.Pass(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir + "/link"
}

func logs(t *testing.T, s *testkit.Server, text string) {
	t.Helper()
	testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(s.Log(), text) })
}
