package links

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

const (
	namespaceMark = "VARVE_TEST_IN_NAMESPACE"
	// lan is the address of the namespace's one interface besides loopback.
	lan = "10.77.0.1"
)

// isolated runs test in a copy of this process that has a network of its own,
// so that no multicast reaches a real one. It needs the ip command, and leave
// to make user namespaces.
func isolated(t *testing.T, test func(*testing.T)) {
	if os.Getenv(namespaceMark) == "" {
		t.Parallel()
		testkit.Binary(t)
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), namespaceMark+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Fatalf("in a network namespace: %v\n%s", err, output)
		}
		return
	}
	if addresses, err := net.InterfaceAddrs(); err != nil || len(addresses) > 0 {
		t.Fatalf("this is no fresh namespace: %v, %v", addresses, err)
	}
	setup := exec.Command("ip", "-batch", "-")
	setup.Stdin = strings.NewReader(`link set lo up
link add lan type veth peer name wall
address add ` + lan + `/24 dev lan
link set wall up
link set lan up
route add default dev lan
`)
	if result := testkit.Run(t, setup); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	test(t)
}

var scouts = config{"scouting/multicast/enabled": true}

func onLAN() config { return testkit.Listen("tcp/" + lan + ":0") }

func TestStockNodesFindVarve(t *testing.T) {
	isolated(t, func(t *testing.T) {
		testkit.Serve(t, "-l", "tcp/0.0.0.0:7447") // an open listener switches scouting on
		client, older := testkit.StartStock(t, "client", scouts), testkit.Older.Start(t, "client", scouts)
		exchange(t, client, older, 100)
		hears(t, testkit.StartStock(t, "peer", scouts, onLAN()), "k", client.Subscribe("k"))
	})
}

func TestVarveFindsStockNodes(t *testing.T) {
	isolated(t, func(t *testing.T) {
		testkit.Serve(t) // on loopback alone, it must not answer
		passive := config{"scouting/multicast/autoconnect": []string{}}
		router := testkit.StartStock(t, "router", scouts, passive, onLAN())
		peer := testkit.Older.Start(t, "peer", scouts, passive, onLAN())

		cfg := netcore.DefaultConfig(netcore.Client)
		cfg.Scouting.Multicast.Enabled, cfg.Scouting.Timeout = true, testkit.Patience
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		found := map[hlc.ID]netcore.Mode{}
		for hello, err := range netcore.Scout(ctx, cfg.Scouting.Multicast, netcore.Router, netcore.Peer) {
			must.Pass(t, err)
			if found[hello.ID] = hello.Mode; len(found) == 2 {
				time.AfterFunc(500*time.Millisecond, cancel) // time for an answer that must not come
			}
		}
		if len(found) != 2 || found[router.ID] != netcore.Router || found[peer.ID] != netcore.Peer {
			t.Errorf("found %v", found)
		}

		cfg.Scouting.Multicast.Autoconnect.Modes = []netcore.Mode{netcore.Router}
		session, err := netcore.Open(t.Context(), cfg)
		must.Pass(t, err)
		defer session.Close()
		for range 2 { // the second router is found when the first has gone
			heard := router.Subscribe("k")
			testkit.EventuallyEqual(t, true, func() bool { return session.Put("k", nil) == nil && len(heard.All()) > 0 })
			router.Close()
			router = testkit.StartStock(t, "router", scouts, passive, onLAN())
		}

		varve := testkit.StartVarve(t, scouts, config{"mode": "peer"})
		exchange(t, peer, testkit.StockClient(t, varve.Endpoint), 100)
	})
}

func TestPublicationsCrossAMulticastGroup(t *testing.T) {
	isolated(t, func(t *testing.T) {
		for i, c := range []struct {
			mode    string
			release testkit.Release
			both    config
		}{
			{"router", testkit.Newest, nil},
			{"peer", testkit.Older, nil},
			{"peer", testkit.Newest, config{"transport/multicast": config{"qos/enabled": true, "compression/enabled": true}}},
		} {
			group, often := fmt.Sprint("udp/224.0.0.225:", 7500+i, "#iface=lan"), config{"transport/multicast/join_interval": 100, "transport/shared_memory/enabled": false}
			varve := alsoOn(testkit.NewVarve(t, config{"mode": c.mode}, often, c.both), group)
			member, client := c.release.Start(t, "peer", testkit.Listen(group), often, c.both), testkit.StockClient(t, varve.Endpoint)
			for key, ends := range map[string][2]*testkit.Stock{"in": {member, client}, "out": {client, member}} {
				samples := ends[1].Subscribe(key)
				hears(t, ends[0], key+"/probe", ends[1].Subscribe(key+"/probe"))
				ends[0].Publisher(key, testkit.PublisherOptions{}).Put(strings.Repeat("x", 30_000), "last")
				if got := samples.Wait(2); len(got) != 2 || len(got[0].Payload) != 30_000 || string(got[1].Payload) != "last" {
					t.Errorf("%s, %s: got %.30v", c.mode, key, got)
				}
			}
			if replies := client.Get("nothing"); len(replies) != 0 {
				t.Errorf("a get beside a group: %v", replies)
			}
			varve.Stop()
		}
		err := testkit.NewVarve(t, users(t, "alice:secret"), testkit.Listen("udp/224.0.0.225:7499")).TryStart()
		if err == nil || !strings.Contains(err.Error(), "cannot authenticate") {
			t.Errorf("a group beside passwords: %v", err)
		}
	})
}
