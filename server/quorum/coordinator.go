// Package quorum runs Complete(N) reads and acknowledged writes.
//
// Every varve node has a Coordinator, which takes the queries with _complete or
// _op as they enter, and a Host for each of its storages. Together they keep a
// register per key as in ABD (Attiya, Bar-Noy and Dolev):
//
//   - A write asks a quorum for the newest timestamp that bears on its key, takes
//     a later one, and is acknowledged once a quorum has it on disk.
//   - A read merges what a quorum has on disk, and answers once every member of
//     that quorum has the result on disk.
//
// A write always takes both rounds. Stamping first and restamping after a
// conflict would save one, but would let a value show under two timestamps.
package quorum

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/replica"
)

const (
	// defaultTimeout is for a query that names none.
	defaultTimeout = 10 * time.Second
	// closeGrace is how long Close lets requests finish before it fails them.
	closeGrace = 2 * time.Second
)

var (
	errStopping = fault.Unavailable.Errorf("the node is shutting down")

	textEncoding = netcore.ParseEncoding("text/plain")
	jsonEncoding = netcore.ParseEncoding("application/json")
)

// Coordinator runs the quorums of one node, with or without storages.
type Coordinator struct {
	session   *netcore.Session
	handing   *netcore.Session // publishes the writes that are handed over
	directory *replica.Directory
	clock     *hlc.Clock
	ahead     ahead
	counters  counters

	ctx      context.Context
	cancel   context.CancelCauseFunc
	workers  workers
	watching sync.WaitGroup
	writes   lanes[*write]
	gets     lanes[*get]
	here     atomic.Int32  // writes of writeHere that are waiting for a storage
	scans    chan struct{} // a place for each read that runs on a goroutine of its own

	view    atomic.Pointer[view]
	viewing sync.Mutex       // held to replace view
	hosts   map[hlc.ID]*Host // guarded by viewing
}

// Start makes session's node run quorums among the replicas in directory.
func Start(session *netcore.Session, directory *replica.Directory) *Coordinator {
	c := &Coordinator{
		session: session, handing: session.Node().Session(), directory: directory, clock: session.Node().Clock(),
		scans: make(chan struct{}, maxScans), hosts: map[hlc.ID]*Host{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.writes.run, c.writes.workers, c.writes.open = c.runWrites, &c.workers, map[uint64]*lane[*write]{}
	c.gets.run, c.gets.workers, c.gets.open = c.runGets, &c.workers, map[uint64]*lane[*get]{}
	c.view.Store(&view{changed: make(chan struct{})})
	c.watching.Go(func() {
		for c.ctx.Err() == nil {
			select {
			case <-c.changeHosts(nil):
			case <-c.ctx.Done():
			}
		}
	})
	session.Node().TakeWrites(
		func(parameters string) bool { return has(parameters, "_op") },
		func(q *netcore.Query) { c.take(q, c.startWrite, &c.counters.writes) })
	session.Node().Intercept(func(q *netcore.Query) (taken bool) {
		if taken = has(q.Parameters, "_complete"); taken {
			c.take(q, c.startRead, &c.counters.reads)
		}
		return taken
	})
	return c
}

// Close answers the requests under way, and refuses all later ones. Call it
// before the storages close.
func (c *Coordinator) Close() {
	defer time.AfterFunc(closeGrace, func() { c.cancel(errStopping) }).Stop()
	c.workers.close()
	c.cancel(errStopping)
	c.watching.Wait()
	_ = c.handing.Close() // it has declared nothing
}

// has is nearly free for the queries that are not ours.
func has(parameters, name string) bool {
	return strings.Contains(parameters, name) && selector.Parameters(parameters).Has(name)
}

// take runs on the asker's link, for each query with _op or _complete.
func (c *Coordinator) take(q *netcore.Query, start func(*netcore.Query, *selector.Options) error, counted *outcomes) {
	options, err := selector.Parse(q.Parameters, c.clock.Physical())
	if err != nil {
		err = fault.Invalid.Errorf("%w", err)
	} else {
		err = start(q, &options)
	}
	if err != nil {
		refuse(q, counted.count(err))
	}
}

// refuse tells the asker of err, if there is one.
func refuse(q *netcore.Query, err error) {
	if err != nil {
		_ = q.ReplyError(fault.Text(err), textEncoding) // routing tells an asker that this cannot reach
	}
}

// patience is how long replicas are waited for. It ends a little before the
// query does, so that the asker learns how many answered.
func patience(q *netcore.Query) time.Duration {
	return cmp.Or(q.Timeout, defaultTimeout) / 10 * 9
}
