package volumes

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

func TestNothingIsLostThroughAnOutageAndAKill(t *testing.T) {
	on(t, "influxdb s3", func(t *testing.T, site *testkit.Site) {
		server := testkit.StartVarve(t, storageOn(site, history))
		write(t, server, "PUT", "s/k", "1")
		write(t, server, "PUT", "s/gone", "1")
		awaitUploaded(t, server)
		site.Service.Kill()
		write(t, server, "PUT", "s/k", "2")
		write(t, server, "DELETE", "s/g$*", "")
		server.Kill()
		server.Start()
		write(t, server, "PUT", "s/k", "3")

		client := testkit.StockClient(t, server.Endpoint)
		expect(t, client, "s/**", "s/k=3")
		expectError(t, client, "s/k?_time=[..]", "unavailable")
		if code, text := server.HTTP("GET", "/s/k?_time=[..]", ""); code != 503 {
			t.Errorf("REST gave %d %s", code, text)
		}
		if lag := spoolOf(t, server); lag.PendingEvents == 0 || lag.LagSeconds == 0 || !strings.Contains(lag.Error, site.Relay.Address) {
			t.Errorf("the spool's status is %+v", lag)
		}
		_, metrics := server.HTTP("GET", "/@varve/metrics", "")
		_, admin := server.HTTP("GET", "/@/**", "")
		shown := metrics + admin + server.CLI("status").Stdout + server.Log()
		for _, text := range []string{"varve_storage_spool_lag_seconds", "in the spool", "storages/store"} {
			if !strings.Contains(shown, text) {
				t.Errorf("nothing shows %q", text)
			}
		}
		for _, secret := range []string{testkit.InfluxPassword, rig.S3AccessKey} {
			if strings.Contains(shown, secret) {
				t.Errorf("%q shows", secret)
			}
		}

		if err := site.Service.Start(); err != nil {
			t.Fatal(err)
		}
		awaitUploaded(t, server)
		server.Stop()
		client = testkit.StockClient(t, testkit.StartVarve(t, storageOn(site, history)).Endpoint)
		expect(t, client, "s/k?_time=[..]", "s/k=1", "s/k=2", "s/k=3")
		expect(t, client, "s/**", "s/k=3")
	})
}

func TestKillsDuringUploadsLoseNothing(t *testing.T) {
	on(t, "fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		if site.Relay != nil {
			site.Relay.Delay(3 * time.Millisecond)
		}
		server := testkit.StartVarve(t, storageOn(site, history, testkit.Config{"on_delete": "purge"}))
		rng, kept := rand.New(rand.NewPCG(3, 4)), make([][]string, 8)
		for round := range 12 {
			// Each start uploads at once what the kill before it left.
			for i := range 1 + rng.IntN(20) {
				k := rng.IntN(len(kept))
				if key, value := fmt.Sprint("s/", k), fmt.Sprint(round, "-", i); rng.IntN(10) == 0 {
					write(t, server, "DELETE", key, "")
					kept[k] = nil
				} else {
					write(t, server, "PUT", key, value)
					kept[k] = append(kept[k], key+"="+value)
				}
			}
			time.Sleep(time.Duration(rng.IntN(30)) * time.Millisecond)
			server.Kill()
			server.Start()
		}
		awaitUploaded(t, server)
		server.Stop()
		client := testkit.StockClient(t, testkit.StartVarve(t, storageOn(site, history)).Endpoint)
		for k, want := range kept {
			expect(t, client, fmt.Sprint("s/", k, "?_time=[..]"), want...)
			expect(t, client, fmt.Sprint("s/", k), want[max(0, len(want)-1):]...)
		}
	})
}

// The service first adds 20 ms to each request and then stalls, under a stream
// of 1 kHz and a counter. $VARVE_SOAK makes the stall 30 s long.
func TestASlowServiceStallsNoSubscriberAndLeavesNoGap(t *testing.T) {
	on(t, "influxdb s3", func(t *testing.T, site *testkit.Site) {
		site.Relay.Delay(10 * time.Millisecond)
		server := testkit.StartVarve(t, storageOn(site, history))
		client := testkit.StockClient(t, server.Endpoint)
		listener := testkit.StockClient(t, server.Endpoint)
		live := listener.Subscribe("s/counter")
		listener.Sync()
		seconds := 5
		if os.Getenv("VARVE_SOAK") != "" {
			seconds = 32
		}
		var counted []string
		tick := time.NewTicker(100 * time.Millisecond)
		defer tick.Stop()
		for second := range seconds {
			if second == 2 {
				site.Relay.Stall()
			}
			for range 10 {
				burst := make([]testkit.Sample, 100)
				for i := range burst {
					burst[i] = testkit.Sample{Key: "s/stream", Payload: []byte("1")}
				}
				client.Send(burst...)
				<-tick.C
			}
			client.Put("s/counter", fmt.Sprint(second))
			counted = append(counted, fmt.Sprint("s/counter=", second))
			live.Wait(second + 1)
		}
		if lag := spoolOf(t, server); lag.PendingEvents < 2000 || lag.LagSeconds < 2 {
			t.Errorf("during the stall the spool's status is %+v", lag)
		}
		site.Relay.Heal()
		awaitUploaded(t, server)
		expect(t, client, "s/counter?_time=[..]", counted...)
		expect(t, client, "s/stream?_time=[..];_agg=count", fmt.Sprint("s/stream=", seconds*1000))
	})
}

func TestASecondNodeOnThePlaceIsRefused(t *testing.T) {
	on(t, "s3", func(t *testing.T, site *testkit.Site) {
		testkit.StartVarve(t, storageOn(site))
		if err := testkit.NewVarve(t, storageOn(site)).TryStart(); err == nil || !strings.Contains(err.Error(), "in use by another storage") {
			t.Errorf("a second node gave %v", err)
		}
	})
}
