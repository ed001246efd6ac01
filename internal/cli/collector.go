package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap double between collections. That is too soon for a small
// heap, which would be collected at every few megabytes of traffic, and too late
// for a large one: it is mostly caches without pointers, and cheap to scan.
const (
	leastGarbageBytes   = 48 << 20
	leastGarbagePercent = 40
	// smallestHeapBytes is what the runtime takes any smaller heap to be.
	smallestHeapBytes = 4 << 20
)

// tuneCollector keeps the garbage between two collections at the greater of
// the two bounds above, unless the user has set GOGC.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		retune(100)
	}
}

func retune(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	wanted := int(max(leastGarbagePercent, 100*leastGarbageBytes/max(live[0].Value.Uint64(), smallestHeapBytes)))
	// A change stops the world for a moment, so a small one is not worth it.
	if 10*max(wanted-percent, percent-wanted) > percent {
		percent = wanted
		debug.SetGCPercent(percent)
	}
	// Nothing refers to this object, so its cleanup follows the next collection.
	runtime.AddCleanup(new([64]byte), retune, percent)
}
