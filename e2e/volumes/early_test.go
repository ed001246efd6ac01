package volumes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

func awaitRead(t *testing.T, server *testkit.Server) {
	t.Helper()
	testkit.EventuallyEqual(t, 200, func() int {
		code, _ := server.HTTP("GET", "/s/any", "")
		return code
	})
}

func TestAFirstStartInAnOutageMergesWithThePlace(t *testing.T) {
	on(t, "influxdb s3", func(t *testing.T, site *testkit.Site) {
		config := storageOn(site, history, testkit.Config{"complete": true})
		before := testkit.StartVarve(t, config)
		for _, key := range []string{"s/k", "s/kept", "s/gone", "s/w/1"} {
			write(t, before, "PUT", key, "1")
		}
		write(t, before, "DELETE", "s/dead", "")
		awaitUploaded(t, before)
		before.Stop()

		site.Relay.Cut()
		server := testkit.StartVarve(t, config)
		write(t, server, "PUT", "s/k", "2")
		write(t, server, "DELETE", "s/gone", "")
		server.Kill()
		server.Start()
		write(t, server, "DELETE", "s/w/*", "")
		write(t, server, "PUT", "s/dead?_ts=2020-01-01T00:00:00Z", "old")
		server.Restart()
		write(t, server, "PUT", "s/k", "3")

		client := testkit.StockClient(t, server.Endpoint)
		for _, selector := range []string{"s/k", "s/kept", "s/**", "s/k?_time=[..]", "s/k?_complete=1"} {
			expectError(t, client, selector, "unavailable")
		}
		if code, text := server.HTTP("GET", "/s/k", ""); code != 503 || !strings.Contains(text, site.Relay.Address) {
			t.Errorf("REST gave %d %s", code, text)
		}
		if result := server.CLI("backup", t.TempDir()+"/backup"); result.Code != 1 {
			t.Errorf("a backup gave %+v", result)
		}
		if lag := spoolOf(t, server); lag.PendingEvents == 0 || !strings.Contains(lag.Error, site.Relay.Address) || !strings.Contains(server.Log(), lag.Place) {
			t.Errorf("the spool's status is %+v, and the log:\n%s", lag, server.Log())
		}

		// A stream runs through the takeover, and no get meanwhile sees a part.
		site.Relay.Heal()
		sent := 0
		testkit.Eventually(t, func() error {
			for range 200 {
				client.Put("s/stream", "1")
				sent++
			}
			got := ask(client, "s/k?_time=[..]")
			if len(got) > 0 && got[0].IsError {
				return fmt.Errorf("got %q", got)
			}
			if text := fmt.Sprint(testkit.Strings(got)); text != "[s/k=1 s/k=2 s/k=3]" {
				t.Errorf("the first answer is %s", text)
			}
			return nil
		})
		check := func(client *testkit.Stock) {
			expect(t, client, "s/**", "s/k=3", "s/kept=1", "s/stream=1")
			expect(t, client, "s/k?_time=[..]", "s/k=1", "s/k=2", "s/k=3")
			expect(t, client, "s/stream?_time=[..];_agg=count", fmt.Sprint("s/stream=", sent))
		}
		check(client)
		testkit.EventuallyEqual(t, "[s/k=3]", func() string { return fmt.Sprint(testkit.Strings(ask(client, "s/k?_complete=1"))) })
		awaitUploaded(t, server)
		server.Stop()
		check(testkit.StockClient(t, testkit.StartVarve(t, config).Endpoint))
	})
}

func TestKillsWhileAnEmptyPlaceIsAdoptedLoseNothing(t *testing.T) {
	on(t, "influxdb s3", func(t *testing.T, site *testkit.Site) {
		site.Relay.Delay(10 * time.Millisecond)
		server := testkit.NewVarve(t, storageOn(site, history))
		rng := rand.New(rand.NewPCG(5, 6))
		var want []string
		for round := range 10 {
			site.Relay.Cut()
			server.Start()
			write(t, server, "PUT", "s/k", fmt.Sprint(round))
			want = append(want, fmt.Sprint("s/k=", round))
			site.Relay.Heal()
			time.Sleep(time.Duration(200+50*round+rng.IntN(50)) * time.Millisecond) // each kill lands later
			server.Kill()
		}
		server.Start()
		awaitRead(t, server)
		awaitUploaded(t, server)
		server.Stop()
		expect(t, testkit.StockClient(t, testkit.StartVarve(t, storageOn(site, history)).Endpoint), "s/k?_time=[..]", want...)
	})
}

func TestARefusedPlaceKeepsTheEarlyWrites(t *testing.T) {
	on(t, "s3", func(t *testing.T, site *testkit.Site) {
		owner := testkit.StartVarve(t, storageOn(site))
		write(t, owner, "PUT", "s/a", "owner")
		site.Relay.Cut()
		server := testkit.StartVarve(t, storageOn(site))
		write(t, server, "PUT", "s/b", "early")
		write(t, server, "PUT", "s/w/*", "wide")
		write(t, server, "PUT", "s/w/1?_ts=2020-01-01T00:00:00Z", "old")
		site.Relay.Heal()
		const why = "in use by another storage"
		testkit.EventuallyEqual(t, true, func() bool {
			return strings.Contains(spoolOf(t, server).Error, why) && strings.Contains(server.Log(), why)
		})
		client := testkit.StockClient(t, server.Endpoint)
		expectError(t, client, "s/b", why)
		owner.Stop()
		awaitRead(t, server)
		expect(t, client, "s/**", "s/a=owner", "s/b=early", "s/w/1=wide")
	})
}

func TestAReplicaJoinsOnlyOnceItHasReadItsPlace(t *testing.T) {
	on(t, "s3", func(t *testing.T, site *testkit.Site) {
		replicated := testkit.Config{"complete": true, "replication": testkit.Config{"interval": 1}}
		other := testkit.StartVarve(t, storageOn(testkit.NewSite(t, "fs"), replicated))
		write(t, other, "PUT", "s/a", "1")
		site.Relay.Cut()
		server := testkit.StartVarve(t, storageOn(site, replicated), testkit.Config{"connect/endpoints": []string{other.Endpoint}})
		write(t, server, "PUT", "s/b", "2")
		client := testkit.StockClient(t, other.Endpoint)
		expectError(t, client, "s/**?_complete=2", "unavailable")
		site.Relay.Heal()
		testkit.EventuallyEqual(t, "[s/a=1 s/b=2]", func() string { return fmt.Sprint(testkit.Strings(ask(client, "s/**?_complete=2"))) })
	})
}

func TestWrongCredentialsKeepTheEarlyWrites(t *testing.T) {
	on(t, "s3", func(t *testing.T, site *testkit.Site) {
		wrong := *site
		wrong.Volume = maps.Clone(site.Volume)
		wrong.Volume["private/secret_key"] = "wrong"
		site.Relay.Cut()
		server := testkit.StartVarve(t, storageOn(&wrong))
		write(t, server, "PUT", "s/k", "early")
		site.Relay.Heal()
		const why = "answers 403"
		testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(spoolOf(t, server).Error, why) })
		server.Stop()
		if err := server.TryStart(); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("a start gave %v", err)
		}
		server.Config = storageOn(site)
		server.Start()
		expect(t, testkit.StockClient(t, server.Endpoint), "s/**", "s/k=early")
	})
}
