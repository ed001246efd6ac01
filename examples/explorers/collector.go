package main

import (
	"context"
	"log"
	"sync"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

const (
	archived        = "survey/log/**"
	observationKeys = "survey/log/explorer/*"
	startKey        = "survey/log/collector"
	estimateKey     = "survey/estimate"
)

var estimateEncoding = netcore.ParseEncoding("application/capnp;Estimate")

// collector keeps its grid in memory only. The archive is its backup.
type collector struct {
	mu   sync.Mutex
	grid grid
	// seen holds the observations taken around the start, when one may come both
	// live and from the archive. varve gave each a timestamp of its own.
	seen      map[hlc.Timestamp]bool
	replaying bool
}

// startCollector returns how many observations it took from the archive.
func startCollector(ctx context.Context, session *netcore.Session) (replayed int, err error) {
	c := &collector{seen: map[hlc.Timestamp]bool{}, replaying: true}
	// It listens before it replays, so that nothing falls between the two.
	if _, err := session.Subscribe(observationKeys, c.take); err != nil {
		return 0, err
	}
	// Once the archive acknowledges this, it has stored all that reached it earlier.
	archive := client.New(session, 0)
	if _, err := archive.Put(ctx, startKey, []byte("started"), 1); err != nil {
		return 0, err
	}
	for reply, err := range archive.Get(ctx, observationKeys+"?_time=[..]") {
		if err != nil {
			return 0, err
		}
		c.take(&reply.Sample)
		replayed++
	}
	c.mu.Lock()
	c.replaying = false
	c.mu.Unlock()
	_, err = session.Queryable(estimateKey, c.answer)
	return replayed, err
}

// take reads a live sample where it lies, in the buffer of its link.
func (c *collector) take(sample *netcore.Sample) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen[sample.Timestamp] {
		return
	}
	if c.replaying {
		c.seen[sample.Timestamp] = true
	}
	if err := c.grid.add(sample.Payload); err != nil {
		log.Printf("skipped a sample of %s: %v", sample.Key, err)
	}
}

func (c *collector) answer(q *netcore.Query) {
	c.mu.Lock()
	estimate, err := c.grid.estimate()
	c.mu.Unlock()
	if err == nil {
		err = q.Reply(&netcore.Sample{Key: estimateKey, Payload: estimate, Encoding: estimateEncoding})
	}
	if err != nil {
		_ = q.ReplyError([]byte(err.Error()), netcore.ParseEncoding("text/plain")) // the asker may be gone
	}
}
