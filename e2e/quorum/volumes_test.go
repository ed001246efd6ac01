package quorum_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
)

// The replica on the volume is one of each quorum, and the only one of the last
// that has the writes. Values are too large for its local index to hold.
func TestQuorumsOnEveryVolume(t *testing.T) {
	for _, name := range []string{"bbolt", "fs", "influxdb", "s3"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, m := testkit.NewSite(t, name), &mesh{}
			if name == "s3" {
				site.Volume["upload_interval"] = "50ms"
			}
			m.add(t, archive, site.Config, testkit.Config{"plugins/storage_manager/storages/r/volume": site.Volume})
			m.add(t, archive)
			m.add(t, archive)
			m.await(t)
			large := func(tag string) string { return strings.Repeat(tag, 1000) }
			first := connect(t, m.nodes[1].Endpoint, testkit.Patience)
			write(t, first, "r/gone", large("0"), 3)
			m.around(2, (*rig.Relay).Cut)
			write(t, first, "r/k", large("1"), 2)
			write(t, first, "r/k", large("2"), 2)
			must.Get(first.Delete(t.Context(), "r/gone", 2))
			m.nodes[1].Kill()
			m.nodes[0].Kill()
			m.nodes[0].Start()
			m.nodes[0].Restart() // which uploads the spool
			m.around(2, (*rig.Relay).Heal)

			awaitQuorum(t, m.nodes[2], 2)
			last := connect(t, m.nodes[2].Endpoint, testkit.Patience)
			for selector, want := range map[string]string{
				"r/k?_complete=2":                       large("2"),
				"r/**?_complete=2":                      large("2"),
				"r/k?_complete=2;_time=[..];_limit=1":   large("1"),
				"r/k?_complete=2;_time=[..];_agg=count": "2",
			} {
				if got, err := read(t, last, selector); len(got) != 1 || got["r/k"] != want {
					t.Errorf("%s gave %.20q and error %v", selector, got, err)
				}
			}
			write(t, last, "r/k", "3", 2)
			if site.Relay != nil {
				site.Relay.Cut()
				write(t, last, "r/k", "4", 2)
				expectText(t, fmt.Sprint(read(t, last, "r/k?_complete=2")), "map[r/k:4] <nil>")
			}
		})
	}
}

// peakBytes returns the most memory that a process has had resident.
func peakBytes(t *testing.T, n *testkit.Server) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	must.Pass(t, err)
	return must.Get(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))) << 10
}

// A router with no storage of its own runs the scans, so its memory is theirs.
func TestQuorumScansStreamInBoundedMemory(t *testing.T) {
	const valueBytes, limit = 16 << 10, 128 << 20
	keys := soak.Size(7_000, 70_000)
	versions := keys / 2 // of one more key
	m := startMesh(t, 2)
	writer, random := connect(t, m.nodes[0].Endpoint, testkit.Patience), rand.NewChaCha8([32]byte{})
	for batch := range (keys + versions) / 500 {
		events := make([]backends.Event, 500)
		for i := range events {
			events[i].Key, events[i].Payload = fmt.Sprint("r/", min(500*batch+i, keys)), make([]byte, valueBytes)
			_, _ = random.Read(events[i].Payload[:64])
		}
		must.Pass(t, writer.WriteBatch(t.Context(), events, 2))
	}
	router := testkit.StartVarve(t, testkit.Connect(m.nodes[0].Endpoint, m.nodes[1].Endpoint))
	awaitQuorum(t, router, 2)
	reader, idle := connect(t, router.Endpoint, testkit.Patience), peakBytes(t, router)
	for selector, want := range map[string]int{"r/**?_complete=2": keys + 1, "r/**?_complete=2;_time=[..]": keys + versions} {
		got := 0
		for _, err := range reader.Get(t.Context(), selector) {
			must.Pass(t, err)
			got++
		}
		grown := peakBytes(t, router) - idle
		if t.Logf("%s: %d MiB from each replica took %d MiB", selector, got*valueBytes>>20, grown>>20); got != want || grown > limit {
			t.Errorf("%s gave %d of %d samples, or took over %d MiB", selector, got, want, limit>>20)
		}
	}
}
