package alignment

import (
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

func TestOnlySoManyMismatchesAreKept(t *testing.T) {
	e := Engine{Responder: Responder{cfg: new(Config)}}
	for i := range maxMismatches + 1 {
		if e.noteMismatch(time.Time{}, mismatch{id: hlc.NewID()}, time.Second); len(e.mismatches) != min(i+1, maxMismatches) {
			t.Fatalf("%d of %d are kept", len(e.mismatches), i+1)
		}
	}
}
