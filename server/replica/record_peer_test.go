//go:build peer

package replica

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

var record = flag.Bool("record", false, "keep what TestRecordZenohd exchanged in "+recordingFile)

// TestRecordZenohd aligns both ways with a running zenohd.
func TestRecordZenohd(t *testing.T) {
	zenohd := testkit.StartZenohd(t, testkit.Storage("r", "r/**", testkit.Config{"strip_prefix": "r", "replication": testkit.Config{
		"interval": 2, "sub_intervals": 3, "hot": 30, "warm": 60, "propagation_delay": 50,
	}}))
	cfg := netcore.DefaultConfig(netcore.Client)
	cfg.Connect, cfg.Scouting.Multicast.Enabled = []string{zenohd.Endpoint}, false
	session := must.Get(netcore.Open(t.Context(), cfg))
	defer session.Close()
	digests := make(chan *netcore.Sample, 1000)
	must.Get(session.Subscribe(alignment.StockDigests, func(s *netcore.Sample) { digests <- s.Clone() }, netcore.WithLocality(netcore.RemoteOnly)))
	nextDigest := func() *netcore.Sample {
		select {
		case digest := <-digests:
			return digest
		case <-time.After(testkit.Patience):
			t.Fatal("no digest")
			return nil
		}
	}
	ask := func(request alignment.Request) exchange {
		x := exchange{Query: request.Attachment}
		request.Timeout = testkit.Patience
		for reply, err := range session.Get(t.Context(), request.Key, getOptions(request)...) {
			x.Replies = append(x.Replies, copyMessage(&must.Get(reply, err).Sample))
		}
		return x
	}
	holds := func(want []string) {
		testkit.EventuallyEqual(t, slices.Sorted(slices.Values(want)), func() (got []string) {
			for reply, err := range session.Get(t.Context(), "r/**") {
				got = append(got, fmt.Sprintf("%s=%s", must.Get(reply, err).Key, reply.Payload))
			}
			return slices.Sorted(slices.Values(got))
		})
	}

	nextDigest() // the storage is up
	r := &recording{Start: time.Now().Truncate(2 * time.Second).UTC()}
	for _, e := range zenohdEvents(r.Start) {
		must.Do(session.Publish(new(storage.SampleOf(&e))))
	}
	holds(zenohdValues)
	for len(digests) > 0 {
		<-digests
	}
	nextDigest() // may have been computed before the events
	digest := nextDigest()
	r.Now, r.Digest, r.Node = time.Now().UTC(), digest.Payload, must.Get(hlc.ParseID(strings.Split(digest.Key, "/")[1]))
	t.Logf("digest on %s: QoS %+v, encoding %v, attachment %v, timestamp %v", digest.Key, digest.QoS, digest.Encoding, digest.Attachment, digest.Timestamp)
	group := strings.Split(digest.Key, "/")[2]
	if digest.Key != r.digestKey() {
		t.Fatalf("zenohd publishes on %s, not %s", digest.Key, r.digestKey())
	}
	r.Initial = []exchange{
		ask(alignment.Request{Key: "@zid/*/" + group + "/aligner", Message: alignment.Message{Attachment: []byte{0, 0, 0, 0}}}),
		ask(alignment.Request{Key: "@zid/" + r.Node.String() + "/" + group + "/aligner", Message: alignment.Message{Attachment: []byte{1, 0, 0, 0}}}),
	}
	n, _ := r.pull(func(request alignment.Request) []alignment.Message {
		r.Pulled = append(r.Pulled, ask(request))
		return r.Pulled[len(r.Pulled)-1].Replies
	})
	if got := n.values(); !slices.Equal(got, zenohdValues) {
		t.Fatalf("pulled %q", got)
	}

	var mu sync.Mutex
	n, engine, out := recordedReplica(r.Now, append(zenohdEvents(r.Start), varveEvents(r.Start)...))
	aligner, _ := engine.Keys()
	must.Get(session.Queryable(aligner, func(q *netcore.Query) {
		mu.Lock()
		defer mu.Unlock()
		t.Logf("query %x: target %v, consolidation %v, timeout %v, payload %v, QoS %+v", q.Attachment[:4], q.Target, q.Consolidation, q.Timeout, q.HasPayload, q.QoS)
		x := exchange{slices.Clone(q.Attachment), answerStock(engine, r.Now, q.Attachment)}
		for _, m := range x.Replies {
			must.Do(q.Reply(&netcore.Sample{Key: q.Key, Payload: m.Payload, Encoding: netcore.Encoding(m.Encoding), Attachment: m.Attachment}))
		}
		r.Served = append(r.Served, x)
	}))
	must.Do(session.Put("@-digest/"+n.id.String()+"/"+group, out.digest))
	holds(n.values())
	if mu.Lock(); *record {
		must.Do(os.WriteFile(recordingFile, append(must.Get(json.MarshalIndent(r, "", " ")), '\n'), 0o644))
	}
	mu.Unlock()
}
