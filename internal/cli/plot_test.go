package cli

import (
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

func TestAPlotTakesOnlySoManySamples(t *testing.T) {
	p, sample := plot{points: plotMaxPoints - 1}, netcore.Sample{Key: "k", Payload: []byte("1"), Timestamp: hlc.Timestamp{ID: hlc.ID{1}}}
	if last, past := p.Write(&sample), p.Write(&sample); last != nil || past == nil {
		t.Errorf("the last gave %v, and one more %v", last, past)
	}
}
