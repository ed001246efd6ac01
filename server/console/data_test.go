package console_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

// value is a put that the node will stamp.
func value(key, encoding, payload string) backends.Event {
	return backends.Event{Key: key, Value: backends.Value{
		Payload: []byte(payload), Encoding: backends.Encoding(netcore.ParseEncoding(encoding)),
	}}
}

func text(key, payload string) backends.Event { return value(key, "text/plain", payload) }

func aged(e backends.Event, age time.Duration) backends.Event {
	e.Timestamp = testkit.Stamp(time.Now().Add(-age))
	return e
}

func numbered(format string, count int) (events []backends.Event) {
	for i := range count {
		events = append(events, aged(text(fmt.Sprintf(format, i), fmt.Sprint(i)), time.Hour))
	}
	return events
}

// store returns once the node has the events.
func store(t *testing.T, s *testkit.Server, events ...backends.Event) {
	t.Helper()
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{s.Endpoint}
	session, err := netcore.Open(t.Context(), config)
	must.Pass(t, err)
	defer session.Close()
	for batch := range slices.Chunk(events, 2000) {
		must.Pass(t, client.New(session, testkit.Patience).WriteBatch(t.Context(), batch, 1))
	}
}

// fleet is a few robots, of which the first has reported its battery every ten
// seconds for 23 hours.
func fleet() (events []backends.Event) {
	random := rand.New(rand.NewPCG(1, 2))
	level, rate := 0.9, -0.0004
	for age := 23*time.Hour - 5*time.Second; age > 0; age -= 10 * time.Second {
		if level += rate * (1 + 0.7*math.Sin(age.Hours()*3)); level < 0.22 {
			rate = 0.0016
		} else if level > 0.92 {
			rate = -0.0003 - 0.0003*random.Float64()
		}
		reading := fmt.Sprintf(`{"level":%.3f,"charging":%v,"cell":{"volts":%.2f,"celsius":%.1f}}`,
			level+random.NormFloat64()*0.018, rate > 0, 22+3*level, 31+random.NormFloat64())
		events = append(events, aged(value("fleet/bot-1/battery", "application/json", reading), age))
	}
	for bot := 1; bot <= 6; bot++ {
		for i, name := range []string{"firmware", "mission", "motor/left", "motor/right", "pose", "state"} {
			age := []time.Duration{200 * time.Hour, 40 * time.Minute, time.Second, time.Second, 0, 3 * time.Minute}[i]
			events = append(events, aged(text(fmt.Sprintf("fleet/bot-%d/%s", bot, name), "ok"), age))
		}
	}
	for _, key := range []string{"fleet/dock/north/power", "fleet/dock/south/power", "fleet/map", "fleet/schedule"} {
		events = append(events, aged(text(key, "ok"), 5*time.Hour))
	}
	return events
}
