package replica

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage"
)

// recordingFile holds bytes that a running zenohd 1.10.2 sent and accepted. It
// is written by TestRecordZenohd, which needs the build tag "peer".
const recordingFile = "testdata/zenohd.json"

type recording struct {
	// Now is when the digest arrived, and Start what the events are dated from.
	Now, Start time.Time
	Node       hlc.ID
	Digest     []byte
	// Pulled is an empty varve's pull from zenohd; Served is zenohd's pull from
	// a varve that also held varveEvents, after which zenohd held them too.
	Pulled, Served []exchange
	// Initial is zenohd's answer to Discovery and to All.
	Initial []exchange
}

type exchange struct {
	Query   []byte
	Replies []alignment.Message
}

// recordedConfig has a hot era of 60 s and a warm one of 120 s. Its interval
// leaves a remainder of 2 ms, which is a fourth sub-interval.
func recordedConfig() storage.Config {
	return storage.Config{Name: "r", KeyExpr: "r/**", StripPrefix: "r", Replication: &alignment.Settings{
		Interval: 2 * time.Second, SubIntervals: 3, Hot: 30, Warm: 60, PropagationDelay: 50 * time.Millisecond,
	}}
}

func recordedEvent(start time.Time, age time.Duration, key, value string) backends.Event {
	e := backends.Event{Key: key, Kind: backends.Delete, Timestamp: hlc.Timestamp{Time: hlc.FromTime(start.Add(-age)), ID: hlc.ID{0xb2, 0xa1}}}
	if value != "" {
		e.Kind, e.Payload, e.Encoding = backends.Put, []byte(value), backends.Encoding{ID: 4, Schema: "utf-8"}
	}
	return e
}

// zenohdEvents fills one hot sub-interval and one warm interval, so that the
// digest's maps have one order only. start is that of an interval.
func zenohdEvents(start time.Time) []backends.Event {
	return []backends.Event{
		recordedEvent(start, 9000*time.Hour, "r", "root"),
		recordedEvent(start, 2*time.Hour, "r/set/k", "old"),
		recordedEvent(start, 2*time.Hour, "r/wiped/k", "old"),
		recordedEvent(start, time.Hour, "r/set/*", "new"),
		recordedEvent(start, time.Hour, "r/wiped/**", ""),
		recordedEvent(start, 100*time.Second, "r/warm", "warm"),
		recordedEvent(start, 99*time.Second, "r/warm/gone", ""),
		recordedEvent(start, time.Millisecond, "r/hot", "hot"),
	}
}

var zenohdValues = []string{"r=root", "r/hot=hot", "r/set/k=new", "r/warm=warm"}

func varveEvents(start time.Time) []backends.Event {
	return []backends.Event{
		recordedEvent(start, 5*time.Hour, "r/cold", "cold"),
		recordedEvent(start, 30*time.Minute, "r/set/**", "newer"),
		recordedEvent(start, 90*time.Second, "r/warm", ""),
		recordedEvent(start, 10*time.Second, "r", "new root"),
	}
}

// tape is a network that keeps what an engine sends.
type tape struct {
	digest   []byte
	requests []alignment.Request
}

func (t *tape) Ask(request alignment.Request) { t.requests = append(t.requests, request) }
func (t *tape) Cancel(alignment.RequestID)    {}

func (t *tape) Publish(key string, m alignment.Message) {
	if strings.HasPrefix(key, "@-digest/") {
		t.digest = m.Payload
	}
}

// recordedReplica returns an engine that holds events and has sent its digest.
func recordedReplica(now time.Time, events []backends.Event) (*node, *alignment.Engine, *tape) {
	w := newWorld(0)
	w.now = now
	n, out := w.add(recordedConfig()), &tape{}
	n.apply(events...)
	engine := must.Get(alignment.New(configOf(&n.config, n.id, n.replica, nil), n.newStore(), out, now))
	engine.Tick(now)
	return n, engine, out
}

func (r *recording) digestKey() string {
	_, engine, _ := recordedReplica(r.Now, nil)
	aligner, _ := engine.Keys()
	return "@-digest/" + r.Node.String() + "/" + strings.Split(aligner, "/")[2]
}

// pull shows an empty replica the digest, and has answer reply to its queries.
func (r *recording) pull(answer func(alignment.Request) []alignment.Message) (*node, alignment.Status) {
	n, engine, out := recordedReplica(r.Now, nil)
	engine.Receive(r.Now, r.digestKey(), alignment.Message{Payload: r.Digest})
	for i := 0; i < len(out.requests); i++ {
		request := out.requests[i]
		for _, reply := range answer(request) {
			engine.Reply(r.Now, request.ID, reply)
		}
		engine.Finish(r.Now, request.ID, nil)
	}
	return n, engine.Status()
}

func answerStock(engine *alignment.Engine, now time.Time, query []byte) (replies []alignment.Message) {
	must.Do(engine.AnswerStock(now, alignment.Message{Attachment: query}, func(m alignment.Message) error {
		m.Payload, m.Attachment = bytes.Clone(m.Payload), bytes.Clone(m.Attachment)
		replies = append(replies, m)
		return nil
	}))
	return replies
}

func (n *node) values() (values []string) {
	snapshot := must.Get(n.ledger.Snapshot())
	defer snapshot.Close()
	for e, err := range snapshot.Scan("r/**", "", backends.Values) {
		if must.Get(e, err).Kind == backends.Put {
			values = append(values, e.Key+"="+strings.TrimSpace(string(e.Payload)))
		}
	}
	return values
}

func loadRecording() *recording {
	r := &recording{}
	must.Do(json.Unmarshal(must.Get(os.ReadFile(recordingFile)), r))
	return r
}

func sameMessage(a, b alignment.Message) bool {
	return bytes.Equal(a.Attachment, b.Attachment) && bytes.Equal(a.Payload, b.Payload) && a.Encoding == b.Encoding
}

func TestDigestEqualsZenohds(t *testing.T) {
	r := loadRecording()
	_, engine, out := recordedReplica(r.Now, zenohdEvents(r.Start))
	if !bytes.Equal(out.digest, r.Digest) {
		t.Errorf("digest\n%x, and zenohd's\n%x", out.digest, r.Digest)
	}
	engine.Receive(r.Now, r.digestKey(), alignment.Message{Payload: r.Digest})
	if peers := engine.Status().Peers; len(out.requests) > 0 || peers[0].Agreement != alignment.Aligned {
		t.Errorf("%d queries, and %+v", len(out.requests), peers)
	}
}

func TestPullsFromRecordedZenohd(t *testing.T) {
	r := loadRecording()
	n, status := r.pull(func(request alignment.Request) []alignment.Message {
		at := slices.IndexFunc(r.Pulled, func(x exchange) bool { return bytes.Equal(x.Query, request.Attachment) })
		if at < 0 {
			t.Fatalf("query %x is not in the recording: record it anew", request.Attachment)
		}
		return r.Pulled[at].Replies
	})
	if got := n.values(); !slices.Equal(got, zenohdValues) || status.Peers[0].Agreement != alignment.Aligned {
		t.Errorf("holds %q, and %+v", got, status.Peers)
	}
	if e := must.Get(n.ledger.Get("r/hot", backends.Values, new(backends.Scratch))); e.Encoding != (backends.Encoding{ID: 4, Schema: "utf-8"}) {
		t.Errorf("encoding %+v", e.Encoding)
	}
}

func TestServesRecordedZenohd(t *testing.T) {
	r := loadRecording()
	_, engine, _ := recordedReplica(r.Now, append(zenohdEvents(r.Start), varveEvents(r.Start)...))
	asked := map[byte]bool{}
	for _, x := range r.Served {
		if asked[x.Query[0]] = true; !slices.EqualFunc(answerStock(engine, r.Now, x.Query), x.Replies, sameMessage) {
			t.Errorf("query %x is not answered as zenohd accepted it", x.Query)
		}
	}
	if len(asked) != 4 {
		t.Errorf("the recording has the queries %v, not Diff, Intervals, SubIntervals and Events", asked)
	}
}

// Events that no wildcard rewrote are retrieved byte for byte as from zenohd.
func TestInitialAlignmentIsAnsweredAsByZenohd(t *testing.T) {
	r := loadRecording()
	n, _, _ := recordedReplica(r.Now, zenohdEvents(r.Start))
	engine := must.Get(alignment.New(configOf(&n.config, r.Node, n.replica, nil), n.newStore(), &tape{}, r.Now))
	discovery, all := r.Initial[0], r.Initial[1]
	if got := answerStock(engine, r.Now, discovery.Query); !bytes.Equal(got[0].Attachment, discovery.Replies[0].Attachment) {
		t.Errorf("discovery is answered with %x", got[0].Attachment)
	}
	same := 0
	for _, ours := range answerStock(engine, r.Now, all.Query) {
		if slices.ContainsFunc(all.Replies, func(theirs alignment.Message) bool { return sameMessage(ours, theirs) }) {
			same++
		}
	}
	if same != 4 {
		t.Errorf("%d retrievals equal zenohd's, want those of r, r/set/*, r/warm and r/hot", same)
	}
}

func TestCutMessagesAreRefused(t *testing.T) {
	r := loadRecording()
	_, engine, _ := recordedReplica(r.Now, zenohdEvents(r.Start))
	for _, x := range r.Served {
		for end := range len(x.Query) {
			if engine.AnswerStock(r.Now, alignment.Message{Attachment: x.Query[:end]}, func(alignment.Message) error { return nil }) == nil {
				t.Fatalf("%x was answered", x.Query[:end])
			}
		}
	}
	for end := range len(r.Digest) {
		engine.Receive(r.Now, r.digestKey(), alignment.Message{Payload: r.Digest[:end]})
	}
	if status := engine.Status(); status.Malformed != uint64(len(r.Digest)) || len(status.Peers) > 0 {
		t.Errorf("%+v", status)
	}
}
