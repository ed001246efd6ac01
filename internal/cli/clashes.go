package cli

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

const getsInFlight = 256

// gets are many queries under way at once.
type gets struct {
	ctx    context.Context
	client *client.Client
	places chan struct{}
}

func newGets(ctx context.Context, c *connection) gets {
	return gets{ctx, c.client(), make(chan struct{}, getsInFlight)}
}

func (g gets) ask(query string, each func(*netcore.Reply, error) bool) {
	g.places <- struct{}{}
	if err := g.client.GetFunc(g.ctx, query, each, func() { <-g.places }, netcore.WithConsolidation(netcore.ConsolidateNone)); err != nil {
		each(nil, err)
		<-g.places
	}
}

// wait is the last call.
func (g gets) wait() {
	for range getsInFlight {
		g.places <- struct{}{}
	}
}

// matchTypedTimes looks at the rows whose time has no id, as in any CSV export,
// and is that of their key's current value. One that says the same becomes that
// very event. One that differs is an edit, which could lose to what it corrects.
func matchTypedTimes(ctx context.Context, c *connection, batch []backends.Event) error {
	newest := map[string]*backends.Event{}
	for i := range batch {
		if e := &batch[i]; e.Timestamp.ID == samplefile.TypedID && (newest[e.Key] == nil || newest[e.Key].Timestamp.Before(e.Timestamp)) {
			newest[e.Key] = e
		}
	}
	clashes, gets := make(chan error, 1), newGets(ctx, c)
	for key, e := range newest {
		typed := e.Timestamp.Time
		gets.ask(key, func(reply *netcore.Reply, err error) bool {
			switch {
			case err != nil || hlc.FromTime(reply.Timestamp.Time.UTC()) != typed: // a key that cannot be read is written
			case e.Kind == backends.Put && bytes.Equal(e.Payload, reply.Payload) && e.Encoding == backends.Encoding(reply.Encoding):
				*e = storage.EventOf(reply.Sample.Clone())
			default:
				select {
				case clashes <- fmt.Errorf("%s holds another value from the very same time, %s, and only one could be kept; "+
					"to replace it, empty the timestamp or remove that column", key, typed.UTC().Format(time.RFC3339Nano)):
				default:
				}
			}
			return true
		})
	}
	gets.wait()
	close(clashes)
	return <-clashes
}
