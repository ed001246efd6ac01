package replica

import (
	"testing"

	"github.com/varve-io/varve/hlc"
)

func TestOnlyTheOldestGroupInReachCounts(t *testing.T) {
	old, young := hlc.Timestamp{Time: 1, ID: hlc.ID{9}}, hlc.Timestamp{Time: 2, ID: hlc.ID{1}}
	of := func(fingerprint uint64, replica byte, founded hlc.Timestamp, counts bool) listing {
		return listing{Member: Member{Replica: hlc.ID{replica}, Counts: counts}, Fingerprint: fingerprint, Founded: founded, Size: int(replica)}
	}
	groups := groupsOf([]listing{
		of(1, 1, hlc.Timestamp{}, true), of(1, 2, young, true), of(1, 3, old, true),
		of(1, 7, old, true), of(1, 7, old, false), // one replica, as it changes its listing
		of(2, 1, hlc.Timestamp{}, true),
	})
	if len(groups) != 2 || len(groups[0].Members) != 4 || groups[0].Size != 7 || !groups[1].Members[0].Counts {
		t.Fatalf("%+v", groups)
	}
	for _, m := range groups[0].Members {
		if m.Counts != (m.Replica == hlc.ID{3}) {
			t.Errorf("replica %v counts: %v", m.Replica, m.Counts)
		}
	}
}
