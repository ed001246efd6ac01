package config

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// resolutions sets the width of sequence numbers, and leaves request ids alone.
var resolutions = map[string]wire.Resolution{
	"8bit": wire.DefaultResolution - 2, "16bit": wire.DefaultResolution - 1,
	"32bit": wire.DefaultResolution, "64bit": wire.DefaultResolution + 1,
}

// readTransport reads the "transport" section. It follows the endpoints, which
// it checks against the allowed protocols.
func readTransport(v value, node *netcore.Config) {
	c := &node.Transport
	v.noEffect("shared_memory")
	readUnicast(v.get("unicast"), c)
	readMulticast(v.get("multicast"), &c.Multicast)
	readLinkSettings(v.get("link"), c)
	readAuth(v.get("auth"), &c.Auth)
	if err := c.Validate(); err != nil {
		v.fail("%v", err)
	}
	if protocols := v.get("link", "protocols"); protocols.texts(&c.Link.Protocols) {
		for _, text := range slices.Concat(node.Listen, node.Connect) {
			if e, err := link.ParseEndpoint(text); err == nil && !slices.Contains(c.Link.Protocols, e.Protocol) {
				protocols.fail("this list does not allow the endpoint %s", e)
			}
		}
	}
}

func readUnicast(v value, c *transport.Config) {
	v.get("open_timeout").duration(&c.OpenTimeout, time.Millisecond)
	v.get("accept_timeout").duration(&c.AcceptTimeout, time.Millisecond)
	integer(v.get("accept_pending"), &c.MaxPending, 1, math.MaxInt32)
	integer(v.get("max_sessions"), &c.MaxSessions, 1, math.MaxInt32)
	integer(v.get("max_links"), &c.MaxLinks, 1, math.MaxInt32)
	v.get("lowlatency").boolean(&c.LowLatency)
	v.get("qos", "enabled").boolean(&c.QoS)
	v.get("compression", "enabled").boolean(&c.Compression)
}

func readMulticast(v value, c *transport.Multicast) {
	v.get("join_interval").duration(&c.JoinInterval, time.Millisecond)
	integer(v.get("max_sessions"), &c.MaxMembers, 1, math.MaxInt32)
	v.get("qos", "enabled").boolean(&c.QoS)
	v.get("compression", "enabled").boolean(&c.Compression)
}

func readLinkSettings(v value, c *transport.Config) {
	tx := v.get("tx")
	tx.get("lease").duration(&c.Lease, time.Millisecond)
	integer(tx.get("keep_alive"), &c.KeepAlives, 1, math.MaxInt32)
	integer(tx.get("batch_size"), &c.BatchSize, 1, math.MaxUint16)
	choice(tx.get("sequence_number_resolution"), &c.Resolution, resolutions)
	tx.noEffect("queue", "threads")
	v.get("rx").noEffect("buffer_size")
	integer(v.get("rx", "max_message_size"), &c.MaxMessageSize, 1, math.MaxInt)
	readBuffers(v.get("tcp"), &c.Link.TCP)
	readTLS(v.get("tls"), &c.Link.TLS)
	integer(v.get("unixpipe", "file_access_mask"), &c.Link.PipeMode, 1, 0o777)
}

func readBuffers(v value, b *link.Buffers) {
	integer(v.get("so_sndbuf"), &b.Send, 1, math.MaxInt32)
	integer(v.get("so_rcvbuf"), &b.Receive, 1, math.MaxInt32)
}

func readTLS(v value, t *link.TLS) {
	files := t.Files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		encoded := v.get(name + "_base64")
		parsed(encoded, files[name], link.DecodePEM)
		if v.get(name).text(&files[name].File) && encoded.isSet() {
			encoded.fail("%s is set too: give only one of them", name)
		}
	}
	checkName := true
	v.get("verify_name_on_connect").boolean(&checkName)
	t.SkipNameCheck = !checkName
	v.get("enable_mtls").boolean(&t.Mutual)
	v.get("close_link_on_expiration").boolean(&t.CloseOnExpiry)
	readBuffers(v, &t.Buffers)
}
