package main

import "fmt"

var (
	largeIngest = newRow("large-ingest", "Ingest on disk, 5M keys in random order", perSecond,
		goal{peer: zenohd, ratio: 3}, goal{peer: natsKV, ratio: 1})
	largeResident = newRow("large-resident", "Resident memory, 10M keys on disk", inBytes, goal{peer: zenohd, ratio: 5})
	largeRestart  = newRow("large-restart", "Restart to first answer, 10M keys on disk", inSeconds, goal{peer: zenohd, ratio: 50})
)

func init() {
	register(&scenario{
		name: "large", order: 40, sides: []side{varve, zenohd, natsKV}, maxRounds: 1,
		rows: []*row{largeIngest, largeResident, largeRestart}, run: runLarge,
	})
}

// cutOff is the note for a server that ran out of time. It holds fewer keys,
// which flatters it in every row.
func cutOff(done, wanted int) string {
	if done >= wanted {
		return ""
	}
	return fmt.Sprintf("cut off at %s keys", howMany.format(float64(done)))
}

func runLarge(t *trial) {
	half := t.size(5_000_000)
	random := args{"key": "b/a/{hi}/{lo}", "keys": half, "shuffle": true}
	if t.side == natsKV {
		if t.wants(largeIngest) {
			t.record(largeIngest, natsKVIngest(t, random, half))
		}
		return
	}
	amount := args{"count": half, "seconds": t.options.cutOff.Seconds()}
	server := t.store(t.onDisk())
	f, written := t.ingest(server, random, amount)
	f.Note = cutOff(written, half)
	t.record(largeIngest, f)
	if !t.wants(largeResident, largeRestart) {
		return
	}

	// The second half comes in key order, which is quicker for both.
	_, more := t.ingest(server, args{"key": "b/more/{hi}/{lo}", "keys": half}, amount)
	note := cutOff(written+more, 2*half)
	t.settle(server.Process)
	t.record(largeResident, figure{Value: t.resident(server.Process), Note: note})

	if t.wants(largeRestart) {
		server.Kill()
		first := t.prepare(server, "await", random, args{"written": written, "timeout": 600})
		first.begin()
		t.check(server.Launch())
		seconds := first.wait().Seconds
		t.record(largeRestart, figure{Value: seconds, Resident: t.resident(server.Process), Note: note})
	}
}
