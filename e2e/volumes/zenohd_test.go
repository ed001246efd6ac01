//go:build peer

package volumes

import (
	"reflect"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestWhatZenohdWroteOpensInPlace(t *testing.T) {
	on(t, "influxdb s3", func(t *testing.T, site *testkit.Site) {
		testkit.Tool(t, "peer/libzenoh_backend_"+site.Name+".so", "peer-services")
		zenohd := testkit.StartZenohd(t, storageOn(site))
		client := testkit.StockClient(t, zenohd.Endpoint)
		client.Put("s/gone", "x")
		client.Delete("s/gone")
		client.Put("s/x/y", "1")
		client.Put("s/x/y", "2")
		client.Put("s", "root")
		client.Send(testkit.Sample{Key: "s/bytes", Payload: []byte{0, 0xff}, Encoding: "image/png;schema"},
			testkit.Sample{Key: "s/text", Payload: []byte("a \"b\"\n\\ é"), Encoding: "text/plain"})
		testkit.EventuallyEqual(t, 1, func() int { return len(client.Get("s/text")) })
		selectors := []string{"s", "s/x/y", "s/x/y?_time=[..]", "s/bytes", "s/text", "s/gone"}
		samples := func() (all []testkit.Sample) {
			for _, selector := range selectors {
				for _, reply := range ask(client, selector) {
					reply.QoS = testkit.QoS{}
					all = append(all, reply.Sample)
				}
			}
			return all
		}
		want := samples()
		zenohd.Kill()

		if site.Name == "s3" {
			site.Volume["reuse_bucket"] = true // as zenohd itself needs from its second start on
		}
		server := testkit.StartVarve(t, storageOn(site))
		client = testkit.StockClient(t, server.Endpoint)
		if got := samples(); len(got) < 5 || !reflect.DeepEqual(got, want) {
			t.Errorf("varve has %#v\nzenohd had %#v", got, want)
		}
	})
}
