package e2e

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// onLocalVolumes runs test on a storage of each volume that needs no service.
// Its reopen restarts the server, unless that would empty the volume.
func onLocalVolumes(t *testing.T, keyExpr string, settings testkit.Config, test func(t *testing.T, client *testkit.Stock, reopen func() *testkit.Stock)) {
	for _, volume := range []string{"memory", "pebble", "bbolt"} {
		t.Run(volume, func(t *testing.T) {
			t.Parallel()
			server, client := storeOn(t, keyExpr, settings, testkit.Config{"volume": volume})
			test(t, client, func() *testkit.Stock {
				if volume == "memory" {
					return client
				}
				return restartWith(t, server, client)
			})
		})
	}
}

func TestStripPrefixKeepsTheKeyThatEqualsIt(t *testing.T) {
	t.Parallel()
	onLocalVolumes(t, "s/**", testkit.Config{"strip_prefix": "s"}, func(t *testing.T, client *testkit.Stock, reopen func() *testkit.Stock) {
		client.Put("s", "root")
		client.Put("s/x/y", "leaf")
		client.Put("s/s", "twice")
		client = reopen()
		expectList(t, client, "s/**", "s=root", "s/x/y=leaf", "s/s=twice")
		expectList(t, client, "s", "s=root")
		expectList(t, client, "*/*", "s/s=twice")
	})
}

func TestWhatWentInComesOut(t *testing.T) {
	t.Parallel()
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	stamp := putAt(1, "", "").Timestamp
	stamp.Time += 4 // one nanosecond
	samples := []testkit.Sample{
		{Key: "b/bytes", Payload: everyByte, Encoding: "image/png;a schema", Attachment: everyByte, Source: &testkit.Source{Sequence: 1 << 31}},
		{Key: "b/empty", Payload: []byte{}, Encoding: "text/plain", Attachment: []byte{}},
		{Key: "b/plain", Payload: []byte("x"), Encoding: "zenoh/bytes"},
		{Key: "b/ünï côde,\"=", Payload: []byte("\n\t\\"), Encoding: "zenoh/bytes;custom/type"},
	}
	onLocalVolumes(t, "b/**", nil, func(t *testing.T, client *testkit.Stock, reopen func() *testkit.Stock) {
		writer := client.ID
		for _, sample := range samples {
			sample.Timestamp = stamp
			client.Send(sample)
		}
		client = reopen()
		for _, want := range samples {
			replies := client.Get(want.Key)
			if len(replies) != 1 {
				t.Fatalf("%s: got %q", want.Key, replies)
			}
			got := replies[0].Sample
			want.Timestamp, want.QoS = stamp, got.QoS
			if want.Source != nil && got.Source != nil {
				want.Source = &testkit.Source{ID: writer, Entity: got.Source.Entity, Sequence: want.Source.Sequence}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %#v\nwant %#v", got, want)
			}
		}
	})
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestLargeValueComesBack(t *testing.T) {
	t.Parallel()
	server, client := storeOn(t, "big/**")
	value := randomBytes(50_000_000)
	client.Send(testkit.Sample{Key: "big/value", Payload: value})
	replies := restartWith(t, server, client).Get("big/value")
	if len(replies) != 1 || !bytes.Equal(replies[0].Payload, value) {
		t.Fatalf("got %d replies, want one with the same 50 MB", len(replies))
	}
}

func TestDroppedValueIsNeverStoredInPart(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "big/**")
	slow := testkit.StartRelay(t, server.Address)
	client := testkit.StockClient(t, slow.Endpoint)

	// The sender gives up part of the way through, once every buffer is full.
	slow.Throttle(100_000)
	client.Send(testkit.Sample{Key: "big/value", Payload: randomBytes(50_000_000), QoS: testkit.QoS{Congestion: "drop"}})
	slow.Throttle(0)
	client.Put("big/after", "intact")
	expectList(t, client, "big/**", "big/after=intact")
	if sent, _ := slow.Bytes(); sent < 100_000 {
		t.Fatalf("only %d bytes were sent, so no value was abandoned half way", sent)
	}
	_, metrics := server.HTTP("GET", "/@varve/metrics", "")
	mentions(t, metrics, "\nvarve_transport_dropped_incomplete_total 1\n")
}
