package routing_test

import (
	"net/http"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestPublicationQoSAppliesToTheNodesOwnPutsOnly(t *testing.T) {
	t.Parallel()
	node := testkit.StartVarve(t, testkit.Config{"qos/publication": []testkit.Config{{
		"key_exprs": []string{"alarm/**"},
		"config":    testkit.Config{"priority": "real_time", "express": true},
	}}})
	subscriber := testkit.StockClient(t, node.Endpoint)
	samples := subscriber.Subscribe("*/x/*")
	subscriber.Sync()
	node.HTTP(http.MethodPut, "/alarm/x/own?_acks=0", "1")
	node.HTTP(http.MethodPut, "/other/x/own?_acks=0", "1")
	testkit.StockClient(t, node.Endpoint).Put("alarm/x/forwarded", "1")
	for _, sample := range samples.Wait(3) {
		if raised := sample.Key == "alarm/x/own"; (sample.Priority == "real_time") != raised || sample.Express != raised {
			t.Errorf("%s arrived with %+v", sample.Key, sample.QoS)
		}
	}
}
