package quorum_test

import (
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func TestOnlySoManyQuorumScansRunAtOnce(t *testing.T) {
	hub, s := startGroup(t, 1, false)
	release := stall(t, &s[0].disk.reads)
	outcomes := make(chan error)
	for range 256 + 1 {
		go func() { outcomes <- errorOf(hub.tryList("r/**?_complete=1")) }()
	}
	expectError(t, <-outcomes, client.ErrUnavailable, "256 quorum scans")
	release()
	for range 256 {
		must.Pass(t, <-outcomes)
	}
}

func TestANeighboursAnswerIsBounded(t *testing.T) {
	hub := startNode(t)
	part, parts := make([]byte, 1<<20), make(chan int, 1)
	must.Get(hub.attach().Queryable("app/k", func(q *netcore.Query) {
		for range <-parts {
			_ = q.Reply(&netcore.Sample{Key: q.Key, Payload: part})
		}
	}, netcore.WithComplete(true)))
	querier := must.Get(hub.Session().Querier("app/k"))
	testkit.EventuallyEqual(t, true, querier.Matching)
	parts <- 63
	must.Get(hub.tryList("app/k?_complete=1"))
	parts <- 64
	expectError(t, errorOf(hub.tryList("app/k?_complete=1")), client.ErrUnavailable, "larger than 64 MiB")
}
