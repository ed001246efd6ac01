package volumes

import (
	"slices"
	"testing"

	"github.com/varve-io/varve/examples/archive/fleet"
	"github.com/varve-io/varve/internal/testkit"
)

func recordFleet(client *testkit.Stock) {
	var samples []testkit.Sample
	for _, r := range fleet.Readings() {
		samples = append(samples, testkit.Sample{Key: r.Key, Payload: r.JSON(), Encoding: "application/json", Timestamp: testkit.Stamp(r.Time)})
	}
	client.Send(samples...)
}

func askAboutFleet(t *testing.T, client *testkit.Stock) {
	t.Helper()
	for _, question := range fleet.Questions() {
		var lines []string
		for _, reply := range ask(client, question.Selector) {
			lines = append(lines, fleet.Line(reply.Timestamp.Time.UTC(), reply.Key, reply.Payload))
		}
		if len(lines) == 0 || !slices.Equal(lines, question.Answer) {
			t.Errorf("%s:\ngot  %q\nwant %q", question.Selector, lines, question.Answer)
		}
	}
}

// The scenario of examples/archive, from a stock client.
func TestFleetArchive(t *testing.T) {
	on(t, "memory pebble bbolt fs influxdb s3", func(t *testing.T, s *testkit.Site) {
		storage := testkit.Storage("fleet", fleet.Keys, history, testkit.Config{"volume": s.Volume})
		server := testkit.StartVarve(t, s.Config, storage)
		client := testkit.StockClient(t, server.Endpoint)
		recordFleet(client)
		askAboutFleet(t, client)
		if s.Service == nil {
			return
		}

		// A node with an empty disk has only the service to answer from.
		awaitUploaded(t, server)
		server.Stop()
		server = testkit.StartVarve(t, s.Config, storage)
		client = testkit.StockClient(t, server.Endpoint)
		testkit.EventuallyEqual(t, true, func() bool {
			replies := client.Get(fleet.Keys)
			return len(replies) > 0 && !replies[0].IsError
		})
		askAboutFleet(t, client)
	})
}
