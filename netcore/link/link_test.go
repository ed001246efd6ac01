package link

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

func TestEndpointsPrintAsNormalLocators(t *testing.T) {
	for text, want := range map[string]struct {
		locator string
		local   bool
	}{
		" TCP/localhost:7447 ":                      {"tcp/localhost:7447", true},
		"tls/[::1]:1?rel=1;;prio=1-4;rel=0#key=a=b": {"tls/[::1]:1?prio=1-4;rel=1", true},
		"udp/0.0.0.0:0?#":                           {"udp/0.0.0.0:0", false},
		"unixsock-stream//run/a.sock":               {"unixsock-stream//run/a.sock", true},
	} {
		if e, err := ParseEndpoint(text); err != nil || e.String() != want.locator || e.IsLocal() != want.local {
			t.Errorf("%q: got %v, %v", text, e, err)
		}
	}
	for text, cause := range map[string]string{
		"127.0.0.1:7447#secret":           "want protocol/address",
		"tcp://host:7447":                 "want protocol/address",
		"tcp/host#secret":                 "want host:port",
		"tcp/::1:7447":                    "in brackets",
		"tcp/host:70000":                  "from 0 to 65535",
		"mem/" + strings.Repeat("a", 255): "over 255 bytes",
	} {
		if _, err := ParseEndpoint(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestOnlyAllowedProtocolsAreDialed(t *testing.T) {
	c := Config{Protocols: []string{"tls"}, Memory: NewMemory()}
	if _, err := c.Dial(t.Context(), must.Get(ParseEndpoint("mem/a"))); err == nil || !strings.Contains(err.Error(), "not among the allowed") {
		t.Errorf("got %v", err)
	}
}

func TestSerialFramesSurviveAnyBytesAndShowDamage(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for size := range serialMTU + 1 {
		batch := make([]byte, size)
		for i := range batch {
			batch[i] = byte(min(rng.IntN(2<<(size%12)), 255)) // from many zeros to none
		}
		frame := encodeSerialFrame(serialAck, batch)
		if bytes.IndexByte(frame, 0) != len(frame)-1 || len(frame) > serialBuffer {
			t.Fatalf("size %d: bad frame %x", size, frame)
		}
		frame = frame[:len(frame)-1]
		damaged := bytes.Clone(frame)
		damaged[len(damaged)-1] ^= 0x40
		if flags, got, ok := decodeSerialFrame(frame); !ok || flags != serialAck || !bytes.Equal(got, batch) {
			t.Fatalf("size %d: got %x", size, got)
		}
		if _, _, ok := decodeSerialFrame(damaged); ok {
			t.Fatalf("size %d: damage went unnoticed", size)
		}
	}
}

func TestSecureLinksKnowTheOtherSidesCertificate(t *testing.T) {
	ca := must.Get(rig.NewAuthority(t.TempDir()))
	settings := func(name string, expire bool) *Config {
		certificate, key, err := ca.Issue(name)
		own, secret := PEM{File: must.Get(certificate, err)}, PEM{Text: must.Get(os.ReadFile(key))}
		return &Config{TLS: TLS{
			RootCA: PEM{File: ca.File}, Mutual: true, CloseOnExpiry: expire,
			ListenCertificate: own, ListenKey: secret, ConnectCertificate: own, ConnectKey: secret,
		}}
	}
	for _, protocol := range []string{"tls", "quic"} {
		listener := must.Get(settings("router", true).Listen(t.Context(), must.Get(ParseEndpoint(protocol+"/127.0.0.1:0"))))
		defer listener.Close()
		accepted := make(chan Link)
		go func() {
			l := must.Get(listener.Accept())
			accepted <- must.Get(l, l.(Handshaker).Handshake(t.Context()))
		}()
		dialed := must.Get(settings("robot", false).Dial(t.Context(), must.Get(ParseEndpoint(listener.Locators()[0]))))
		defer dialed.Close()
		must.Get(dialed.Write([]byte{1})) // a QUIC stream shows only once it is used
		far := <-accepted
		defer far.Close()
		if info := dialed.Info(); info.CommonName != "router" || !info.Expires.IsZero() {
			t.Errorf("the dialer sees %+v", info)
		}
		if info := far.Info(); info.CommonName != "robot" || time.Until(info.Expires).Round(time.Hour) != 24*time.Hour || len(info.Interfaces) != 1 {
			t.Errorf("the listener sees %+v", info)
		}
	}
}

// Otherwise an access rule for one interface would hold for everyone on UDP and QUIC.
func TestALinkOnAWildcardSocketHasOneInterface(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	info := ipInfo("udp", &net.UDPAddr{IP: net.IPv4zero, Port: 7447}, net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopback, 7447)))
	if want := InterfacesOf(loopback); len(want) != 1 || !slices.Equal(info.Interfaces, want) {
		t.Errorf("got %q, want %q", info.Interfaces, want)
	}
}

func TestAnInboxLosesWhatIsPastItsLimits(t *testing.T) {
	for size, want := range map[int]int{1: inboxBatches, 32 << 10: inboxBytes >> 15} {
		in := newInbox()
		for range want + 1 {
			in.put(make([]byte, size))
		}
		if len(in.batches) != want {
			t.Errorf("it holds %d batches of %d bytes", len(in.batches), size)
		}
	}
}

func TestAWebSocketsOpeningRequestIsBounded(t *testing.T) {
	listener := must.Get(new(Config).Listen(t.Context(), must.Get(ParseEndpoint("ws/127.0.0.1:0"))))
	defer listener.Close()
	const head = "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nNote: "
	for length, taken := range map[int]bool{maxUpgradeRequest: true, maxUpgradeRequest + 1: false} {
		conn := must.Get(net.Dial("tcp", strings.TrimPrefix(listener.Locators()[0], "ws/")))
		defer conn.Close()
		must.Get(conn.Write([]byte(head + strings.Repeat("x", length-len(head)-4) + "\r\n\r\n")))
		l := must.Get(listener.Accept())
		defer l.Close()
		if err := l.(Handshaker).Handshake(t.Context()); (err == nil) != taken {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
}
