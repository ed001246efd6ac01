package limits

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func TestKeysAndSelectors(t *testing.T) {
	s := serve(t)
	_, c := dial(t, s)
	put := func(key string) error {
		_, err := c.Put(t.Context(), key, []byte("1"), 1)
		return err
	}
	edge(t, 32_000, "limit of 32000", func(n int) error { return put(padded("k/", n)) })
	must.Pass(t, put("k"+strings.Repeat("/a", 15_999)))
	edge(t, 65_535, "longer than 65535", func(n int) error { return get(t, c, padded("k/*/", n)) })
	edge(t, 64, "64 chunks follow", func(n int) error { return get(t, c, "k/**"+strings.Repeat("/a", n-1)+"/b") })
	edge(t, 64, "at most 64", func(n int) error { return get(t, c, "k/**?"+strings.Repeat("value<2;", n)) })
	edge(t, 255, "schema", func(n int) error {
		e := backends.Event{Key: "k/a", Value: backends.Value{Encoding: backends.Encoding{Schema: padded("", n)}}}
		_, err := c.Write(t.Context(), &e, 1)
		return err
	})
}

func TestBatchedWrite(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**")
	_, c := dial(t, s)
	edge(t, client.MaxBatch, "131072", func(n int) error {
		events := make([]backends.Event, n)
		for i := range events {
			events[i].Key = fmt.Sprint("k/", i)
		}
		return c.WriteBatch(t.Context(), events, 1)
	})
	checkPeak(t, s, "the node", 3*usualMemory)
}

func TestBackupsAtOneTime(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**")
	defer checkPeak(t, s, "the node", 3*usualMemory)
	session, c := dial(t, s)
	must.Get(c.Put(t.Context(), "k/a", noise(16*mebibyte), 1)) // more than the sockets hold
	key := "@varve/backup/" + session.Node().Neighbours()[0].ID.String()
	edge(t, 2, "2 backups are running", func(n int) (failure error) {
		asked := make(chan struct{})
		var answers sync.WaitGroup
		for range n {
			answers.Add(1)
			must.Do(session.GetFunc(t.Context(), key, func(_ *netcore.Reply, err error) bool {
				<-asked
				failure = cmp.Or(failure, err)
				return true
			}, answers.Done, netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(testkit.Patience)))
		}
		close(asked)
		answers.Wait()
		return failure
	})
}
