package volumes

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

// Each durable volume is read after a restart, and one that is not on the
// node's own disk again after the loss of that disk.
func TestEveryVolumeReturnsWhatWentIn(t *testing.T) {
	on(t, "memory pebble bbolt fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		server := testkit.StartVarve(t, storageOn(site, history))
		client := testkit.StockClient(t, server.Endpoint)
		everyByte := make([]byte, 1024)
		for i := range everyByte {
			everyByte[i] = byte(i)
		}
		start := time.Now().Add(-time.Minute).Truncate(time.Second)
		exact := []testkit.Sample{
			{Key: "s/b/bytes", Payload: everyByte, Encoding: "image/png;a schema", Attachment: everyByte, Timestamp: testkit.Stamp(start)},
			{Key: "s/b/empty", Payload: []byte{}, Encoding: "text/plain", Attachment: []byte("why"), Timestamp: testkit.Stamp(start)},
		}
		client.Send(exact...)
		client.Put("s", "root")
		client.Put("s/x/y", "leaf")
		client.Put("s/gone", "deleted")
		client.Delete("s/gone")
		for _, second := range []int{2, 1, 3} {
			at := testkit.Stamp(start.Add(time.Duration(second) * time.Second))
			client.Send(testkit.Sample{Key: "s/h/k", Payload: []byte{byte('0' + second)}, Encoding: "text/plain", Timestamp: at})
		}

		check := func() {
			t.Helper()
			expect(t, client, "s", "s=root")
			expect(t, client, "s/*")
			expect(t, client, "s/x/**", "s/x/y=leaf")
			for _, want := range exact {
				for _, selector := range []string{want.Key, want.Key + "?_time=[..]"} {
					got := ask(client, selector)
					if len(got) == 1 {
						want.QoS = got[0].QoS
					}
					if len(got) != 1 || !reflect.DeepEqual(got[0].Sample, want) {
						t.Errorf("%s: got %#v", selector, got)
					}
				}
			}
			expect(t, client, "s/h/**?_time=[..]", "s/h/k=1", "s/h/k=2", "s/h/k=3")
			expect(t, client, "s/h/**?_time=["+start.Add(1750*time.Millisecond).UTC().Format(time.RFC3339Nano)+"..now(-250ms)]", "s/h/k=2", "s/h/k=3")
			expect(t, client, "s/h/**?_time=[now(-250ms)..]")
			expectError(t, client, "s/h/**?_time=[now..]", "_time")
			var values []struct{ Value string }
			_, text := server.HTTP("GET", "/s/h/**?_time=[..]", "")
			if json.Unmarshal([]byte(text), &values) != nil || len(values) != 3 || values[0].Value+values[1].Value+values[2].Value != "123" {
				t.Errorf("REST gave %s", text)
			}
		}
		check()
		testkit.Eventually(t, func() error { // a busy machine may take longer than the window
			client.Put("s/now/k", "fresh")
			if got := ask(client, "s/now/k?_time=[now(-250ms)..]"); len(got) == 0 || string(got[0].Payload) != "fresh" {
				return fmt.Errorf("the last 250 ms hold %v", got)
			}
			return nil
		})
		if site.Name == "memory" {
			return
		}
		server.Restart()
		client = testkit.StockClient(t, server.Endpoint)
		check()
		if site.Name == "pebble" || site.Name == "bbolt" {
			return
		}
		server.Stop()
		server = testkit.StartVarve(t, storageOn(site, history))
		client = testkit.StockClient(t, server.Endpoint)
		check()
		client.Send(testkit.Sample{Key: "s/gone", Payload: []byte("late"), Timestamp: testkit.Stamp(start)})
		expect(t, client, "s/gone")
	})
}

func TestTheFilesFlagKeepsFilesInTheDataDirectory(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "shop/**", "--volume", "fs")
	write(t, server, "PUT", "shop/door", "open")
	awaitUploaded(t, server)
	found, _ := filepath.Glob(filepath.Join(server.Data, "*", "shop", "files", "shop", "door"))
	if len(found) != 1 {
		t.Fatalf("found %v", found)
	}
	if err := os.WriteFile(found[0], []byte("shut"), 0o600); err != nil {
		t.Fatal(err)
	}
	testkit.EventuallyEqual(t, "shut", func() string {
		return strings.TrimSpace(server.CLI("get", "shop/door", "--format", "raw").Stdout)
	})
}

func TestOnClosureRemovesTheData(t *testing.T) {
	on(t, "fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		site.Volume["on_closure"] = map[string]string{"fs": "delete_all", "influxdb": "drop_series", "s3": "destroy_bucket"}[site.Name]
		server := testkit.StartVarve(t, storageOn(site))
		write(t, server, "PUT", "s/k", "v")
		awaitUploaded(t, server)
		server.Restart()
		expect(t, testkit.StockClient(t, server.Endpoint), "s/**")
	})
}

func TestAReplicaOnTheVolumeAlignsBothWays(t *testing.T) {
	on(t, "fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		replicated := testkit.Config{"history": "all", "replication": testkit.Config{"interval": 0.5, "propagation_delay": 50}}
		archive := testkit.StartVarve(t, storageOn(site, replicated))
		link := testkit.StartRelay(t, archive.Address)
		link.Cut()
		edge := testkit.StartVarve(t, storageOn(testkit.NewSite(t, "pebble"), replicated), testkit.Connect(link.Endpoint))
		for i, server := range []*testkit.Server{archive, edge, archive} {
			write(t, server, "PUT", "s/k", strings.Repeat(string(rune('1'+i)), 1+1000*(i/2)))
		}
		awaitUploaded(t, archive)
		link.Heal()
		for _, server := range []*testkit.Server{archive, edge} {
			testkit.EventuallyEqual(t, true, func() bool {
				_, text := server.HTTP("GET", "/@varve/status", "")
				return strings.Contains(strings.ReplaceAll(text, " ", ""), `"history_events":3,`)
			})
			replies := ask(testkit.StockClient(t, server.Endpoint), "s/k?_time=[..]")
			if len(replies) != 3 || string(replies[0].Payload)+string(replies[1].Payload) != "12" || len(replies[2].Payload) != 1001 {
				t.Errorf("got %q", replies)
			}
		}
	})
}
