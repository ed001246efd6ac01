package links

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/varve-io/varve/internal/testkit"
)

const large = 300_000

func over(protocol, metadata string, size int) func(*testing.T) setting {
	return func(t *testing.T) setting {
		s := setting{endpoint: protocol + "/" + testkit.Address(t) + metadata, size: size}
		if protocol == "tls" || protocol == "quic" {
			ca := newAuthority(t)
			s.listener, s.dialer = ca.mutual("router"), ca.mutual("robot")
		}
		return s
	}
}

func tcpWith(both config, size int) func(*testing.T) setting {
	return func(t *testing.T) setting { return setting{testkit.Endpoint(t), both, both, size} }
}

// settings work with both releases of the Python package.
var settings = map[string]func(*testing.T) setting{
	"tcp":  over("tcp", "", large),
	"tls":  over("tls", "", large),
	"quic": over("quic", "", large),
	"udp":  over("udp", "", 70_000),
	"ws":   over("ws", "", large),
	"unix socket": func(t *testing.T) setting {
		return setting{endpoint: "unixsock-stream/" + shortPath(t), size: large}
	},
	"compression":   tcpWith(config{"transport/unicast/compression/enabled": true}, large),
	"no QoS":        tcpWith(config{"transport/unicast/qos/enabled": false}, large),
	"low latency":   tcpWith(config{"transport/unicast/qos/enabled": false, "transport/unicast/lowlatency": true}, 30_000),
	"small batches": tcpWith(config{"transport/link/tx/batch_size": 256, "transport/link/tx/sequence_number_resolution": "8bit"}, 100_000),
	"shared memory": tcpWith(config{"transport/shared_memory/enabled": true}, large),
	"password": func(t *testing.T) setting {
		return setting{testkit.Endpoint(t), users(t, "alice:secret"), login("alice", "secret"), 100}
	},
}

func TestLinksWithStockNodes(t *testing.T) {
	for _, release := range []testkit.Release{testkit.Newest, testkit.Older} {
		for name, prepare := range settings {
			t.Run(string(release)+"/"+name, func(t *testing.T) {
				t.Parallel()
				bothWays(t, release, prepare)
			})
		}
	}
	t.Run("quic datagrams", func(t *testing.T) { bothWays(t, testkit.Newest, over("quic", "?rel=0", 5000)) })
}

func TestOneNodeOnSeveralLinksAtOnce(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	endpoints := []string{"unixsock-stream/" + shortPath(t)}
	for _, protocol := range []string{"tls", "quic", "udp", "ws"} {
		endpoints = append(endpoints, protocol+"/"+testkit.Address(t))
	}
	varve := alsoOn(testkit.NewVarve(t, ca.mutual("router"), testkit.Storage("s", "seen/**")), endpoints...)
	credentials := configFile(t, ca.mutual("robot"))
	for i, endpoint := range endpoints {
		if result := testkit.Run(t, command(t, "put", fmt.Sprint("seen/", i), "x", "-e", endpoint, "-c", credentials)); result.Code != 0 {
			t.Errorf("%s: %+v", endpoint, result)
		}
	}
	varve.Kill() // leaves its Unix socket behind
	varve.Start()
	varve.Stop()
}

func TestMultilinkOutlivesOneOfItsLinks(t *testing.T) {
	twoLinks := config{"transport/unicast/max_links": 2}
	for _, release := range []testkit.Release{testkit.Newest, testkit.Older} {
		for _, varveDials := range []bool{true, false} {
			t.Run(fmt.Sprint(release, ", varve dials: ", varveDials), func(t *testing.T) {
				t.Parallel()
				first, second := testkit.Address(t), testkit.Address(t)
				relay := testkit.StartRelay(t, first)
				listen, dial := []string{"tcp/" + first, "tcp/" + second}, testkit.Connect(relay.Endpoint+"?prio=4-7", "tcp/"+second+"?prio=0-3")
				var varve *testkit.Server
				var stock *testkit.Stock
				if varveDials {
					stock = release.Start(t, "router", twoLinks, testkit.Listen(listen...))
					varve = testkit.StartVarve(t, twoLinks, dial)
				} else {
					varve = alsoOn(testkit.NewVarve(t, twoLinks), listen...)
					stock = release.Start(t, "router", twoLinks, dial)
				}
				awaitLinks := func(want int) {
					testkit.EventuallyEqual(t, want, func() int {
						_, answer := varve.HTTP("GET", "/@/local/session/transport/unicast/"+stock.ID.String()+"/link/*", "")
						return strings.Count(answer, `"key"`)
					})
				}
				awaitLinks(2)
				client := testkit.StockClient(t, varve.Endpoint)
				exchange(t, stock, client, large)
				// Two samples took the link for data, and the queries the other one.
				if there, back := relay.Bytes(); there+back < 2*large || there+back > 5*large {
					t.Errorf("the link for data carried %d bytes", there+back)
				}
				relay.Cut()
				awaitLinks(1)
				hears(t, client, "after", stock.Subscribe("after"))
				hears(t, stock, "again", client.Subscribe("again"))
			})
		}
	}
}

func TestWebPagesNeedTheirOriginListed(t *testing.T) {
	t.Parallel()
	address := testkit.Address(t)
	alsoOn(testkit.NewVarve(t), "ws/"+address+"#origins=https://app.test")
	for origin, want := range map[string]int{"https://app.test": 101, "https://other.test": 403, "http://" + address: 403} {
		conn, response, err := websocket.Dial(t.Context(), "ws://"+address, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if response == nil || response.StatusCode != want {
			t.Errorf("%s: %v", origin, err)
		}
		if conn != nil {
			_ = conn.CloseNow()
		}
	}
}

func TestBadEndpointsStopTheStart(t *testing.T) {
	t.Parallel()
	address, file := testkit.Address(t), writeFile(t, "mine")
	for cause, parts := range map[string][]config{
		`unknown protocol "bt"`:       {testkit.Listen("bt/00:11")},
		`unknown option "enable_mtl"`: {testkit.Listen("tls/" + address + "#enable_mtl=true")},
		"needs listen_certificate":    {testkit.Listen("quic/" + address)},
		"needs root_ca_certificate":   {testkit.Listen("tls/" + address), newAuthority(t).mutual("router"), {"transport/link/tls/root_ca_certificate": nil}},
		"reliable UDP":                {testkit.Listen("udp/" + address + "?rel=1")},
		"does not allow the endpoint": {{"transport/link/protocols": []string{"tls"}}},
		"address already in use":      {testkit.Listen("unixsock-stream/" + file)},
		"line 2: want user:password":  {users(t, "alice:secret\nhunter2")},
	} {
		err := testkit.NewVarve(t, parts...).TryStart()
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}
