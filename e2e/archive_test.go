package e2e

import (
	"slices"
	"strings"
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
		for _, reply := range client.Query(testkit.Query{Selector: question.Selector, Consolidation: "none"}) {
			lines = append(lines, fleet.Line(reply.Timestamp.Time.UTC(), reply.Key, reply.Payload))
		}
		if len(lines) == 0 || !slices.Equal(lines, question.Answer) {
			t.Errorf("%s:\ngot  %q\nwant %q", question.Selector, lines, question.Answer)
		}
	}
}

func TestFleetArchive(t *testing.T) {
	t.Parallel()
	onLocalVolumes(t, fleet.Keys, testkit.Config{"history": "all"}, func(t *testing.T, client *testkit.Stock, reopen func() *testkit.Stock) {
		recordFleet(client)
		askAboutFleet(t, client)
		askAboutFleet(t, reopen())
	})
}

func TestArchiveExample(t *testing.T) {
	t.Parallel()
	story := runExample(t, "archive")
	for _, question := range fleet.Questions() {
		if !strings.Contains(story, question.Answer[0]) {
			t.Errorf("no answer to %s in:\n%s", question.Selector, story)
		}
	}
}
