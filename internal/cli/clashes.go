package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// stampedRows returns the rows that have a timestamp, by key and then oldest
// first. Two that contradict each other are an error.
func stampedRows(batch []backends.Event) ([]*backends.Event, error) {
	rows := make([]*backends.Event, 0, len(batch))
	for i := range batch {
		if !batch[i].Timestamp.IsZero() {
			rows = append(rows, &batch[i])
		}
	}
	slices.SortFunc(rows, func(a, b *backends.Event) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), a.Timestamp.Compare(b.Timestamp))
	})
	for i := 1; i < len(rows); i++ {
		if a, b := rows[i-1], rows[i]; a.Timestamp == b.Timestamp && a.Key == b.Key && contradicts(a, b) {
			return nil, fmt.Errorf("two rows give %s different values at %s, and only one could be kept; make the times finer", a.Key, exactTime(a.Timestamp.Time))
		}
	}
	return rows, nil
}

// contradicts compares a row with another event of its key and time.
func contradicts(row, other *backends.Event) bool {
	if row.Kind != other.Kind {
		return row.Timestamp.ID == samplefile.TypedID // in one exact timestamp, the delete wins everywhere
	}
	return row.Kind == backends.Put && (!bytes.Equal(row.Payload, other.Payload) || row.Encoding != other.Encoding)
}

func exactTime(t hlc.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// matchStoredTimes looks at those of stampedRows whose time is that of a stored
// version. One that differs is an edit, which could lose to what it corrects. One
// that says the same and has no id, as in any CSV export, becomes that very event.
func matchStoredTimes(ctx context.Context, c *connection, rows []*backends.Event) error {
	if len(rows) > getsInFlight && onlyFirstMayExist(ctx, c, rows) {
		first := rows[0].Key
		rows = slices.DeleteFunc(rows, func(e *backends.Event) bool { return e.Key != first })
	}
	failures, gets := make(chan error, 1), newGets(ctx, c)
	fail := func(format string, args ...any) {
		select {
		case failures <- fmt.Errorf(format, args...):
		default:
		}
	}
	for len(rows) > 0 {
		key, n := rows[0].Key, 0
		byTime := map[hlc.Timestamp][]*backends.Event{}
		for ; n < len(rows) && rows[n].Key == key; n++ {
			at := rows[n].Timestamp
			byTime[at] = rows[n-len(byTime[at]) : n+1]
		}
		// A typed time is rounded up. _last keeps a few rows from reading a long history between them.
		from, to := rows[0].Timestamp.Time.Add(-time.Microsecond), rows[n-1].Timestamp.Time
		query := fmt.Sprintf("%s?_time=[%s..%s];_deletes;_last=%d", key, exactTime(from), exactTime(to), 2*n)
		rows = rows[n:]
		gets.ask(query, func(reply *netcore.Reply, err error) bool {
			if errors.Is(err, netcore.ErrTimeout) {
				fail("%s could not be compared with what is stored: a storage or another queryable on it did not finish answering; stop that one, or raise --timeout", key)
			} else if errors.Is(err, client.ErrUnavailable) {
				fail("%s could not be compared with what is stored: %w", key, err)
			}
			if err != nil {
				return true // a key that is damaged, or that this user may not read, is written
			}
			typed := hlc.Timestamp{Time: hlc.FromTime(reply.Timestamp.Time.UTC()), ID: samplefile.TypedID}
			same := byTime[reply.Timestamp]
			if same == nil {
				same = byTime[typed]
			}
			switch {
			case same == nil:
			case contradicts(same[0], new(storage.EventOf(&reply.Sample))):
				fail("%s holds another value from the very same time, %s, and only one could be kept; "+
					"change the time or, to make the row the current value, empty the timestamp (null in JSON)", key, exactTime(typed.Time))
			case same[0].Timestamp == typed:
				stored := storage.EventOf(reply.Sample.Clone())
				for _, row := range same {
					*row = stored
				}
			}
			return true
		})
	}
	gets.wait()
	close(failures)
	return <-failures
}

// onlyFirstMayExist spares a get for each key when an export, which is in key
// order, is piped into a new storage.
func onlyFirstMayExist(ctx context.Context, c *connection, rows []*backends.Event) bool {
	var keys area
	for _, e := range rows {
		keys.add(e.Key)
	}
	first, last := rows[0].Key, rows[len(rows)-1].Key
	if keys.verbatim || strings.Contains(first, ";") { // a selector cannot say it
		return false
	}
	for reply, err := range c.client().Get(ctx, keys.firstEvents()+";_after="+first) {
		if err != nil || reply.Key <= last {
			return false
		}
	}
	return true
}
