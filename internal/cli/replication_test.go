package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/status"
)

func TestStatusShowsEachReplica(t *testing.T) {
	heard := time.Now().Add(-5*time.Minute - time.Second)
	var text strings.Builder
	printReplication(&text, &status.Storage{Replication: &replica.Status{Status: alignment.Status{Peers: []alignment.PeerStatus{
		{Replica: hlc.ID{1}, Node: hlc.ID{2}, Standing: membership.Member, Agreement: alignment.CatchingUp, LastContact: heard, Taken: 4000, Expected: 9000, SkewSeconds: -10},
		{Replica: hlc.ID{3}, Node: hlc.ID{4}, Standing: membership.Member, Agreement: alignment.Aligned, LastContact: heard},
	}}}})
	for _, want := range []string{"1 2 member catching up, 4,000 of 9,000 5 minutes ago -10.000s", "3 4 member aligned 5 minutes ago +0.000s"} {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("there is no %q in\n%s", want, &text)
		}
	}
}
