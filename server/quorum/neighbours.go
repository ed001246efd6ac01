package quorum

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
)

// maxNeighbourBytes bounds one neighbour's answer. An application replies in any
// order, so nothing can be passed on before all have finished.
const maxNeighbourBytes = 64 << 20

// heard is all that one neighbour said.
type heard struct {
	replies []*netcore.Reply
	err     error
}

// askNeighbours runs Complete(N) where no storage covers the key, among the
// nearest neighbours that offer a complete queryable of their own. They get the
// other parameters to act on themselves, and are not repaired.
func (c *Coordinator) askNeighbours(q *netcore.Query, options *selector.Options) error {
	need, faces := options.Complete, c.session.CompleteFaces(q.Key)
	if len(faces) < need {
		return fault.Unavailable.Errorf("%d of %d complete queryables can be reached: %s", len(faces), need, c.view.Load().whyUncovered(q.Key))
	}
	if err := storage.CheckConsolidation(q, options); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(q.Context())
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	deadline, outcomes := time.Now().Add(patience(q)), make(chan heard, len(faces))
	pending := 0
	askNext := func() {
		if len(faces) > 0 {
			face := faces[0]
			faces, pending = faces[1:], pending+1
			go func() { outcomes <- c.askNeighbour(ctx, q, face, deadline) }()
		}
	}
	for range need {
		askNext()
	}
	hedge := time.NewTicker(maxHedge)
	defer hedge.Stop()
	var answers [][]*netcore.Reply
	var cause error
	for len(answers) < need {
		if pending == 0 {
			return fault.Unavailable.Errorf("%d of %d complete queryables answered (%w)", len(answers), need, cause)
		}
		select {
		case <-hedge.C:
			askNext()
		case outcome := <-outcomes:
			if pending--; outcome.err == nil {
				answers = append(answers, outcome.replies)
			} else {
				cause = outcome.err
				askNext()
			}
		}
	}
	for _, reply := range newestOf(answers, options.ManyPerKey()) {
		if reply.Kind == netcore.Delete && !options.Deletes {
			continue
		}
		if err := q.Reply(&reply.Sample); err != nil {
			return err
		}
	}
	return nil
}

func (c *Coordinator) askNeighbour(ctx context.Context, q *netcore.Query, face uint64, deadline time.Time) (h heard) {
	options := []netcore.Option{
		netcore.WithVia(face), netcore.WithTarget(netcore.AllComplete), netcore.WithConsolidation(netcore.ConsolidateNone),
		netcore.WithTimeout(max(time.Until(deadline), time.Millisecond)), netcore.WithAttachment(q.Attachment),
	}
	if q.HasPayload {
		options = append(options, netcore.WithPayload(q.Payload), netcore.WithEncoding(q.Encoding))
	}
	bytes := 0
	parameters := selector.Parameters(q.Parameters).Without("_complete", receipt.Marks)
	for reply, err := range c.session.Get(ctx, selector.With(q.Key, string(parameters)), options...) {
		if err != nil {
			return heard{err: err}
		}
		if bytes += len(reply.Key) + len(reply.Payload) + len(reply.Attachment) + jobOverhead; bytes > maxNeighbourBytes {
			return heard{err: fmt.Errorf("an answer is larger than %d MiB", maxNeighbourBytes>>20)}
		}
		h.replies = append(h.replies, reply)
	}
	return h
}

// newestOf returns each key's newest reply, or with history each distinct one,
// in key order and then oldest first. Of equals, the first answer's wins.
func newestOf(answers [][]*netcore.Reply, history bool) []*netcore.Reply {
	type slot struct {
		key string
		at  hlc.Timestamp
	}
	kept := map[slot]*netcore.Reply{}
	for _, reply := range slices.Concat(answers...) {
		s := slot{key: reply.Key}
		if history {
			s.at = reply.Timestamp
		}
		if before := kept[s]; before == nil || before.Timestamp.Before(reply.Timestamp) {
			kept[s] = reply
		}
	}
	return slices.SortedFunc(maps.Values(kept), func(a, b *netcore.Reply) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), a.Timestamp.Compare(b.Timestamp))
	})
}

// whyUncovered explains why no storage answers for key.
func (v *view) whyUncovered(key string) string {
	groups := v.matching(key)
	if at := slices.IndexFunc(groups, func(g *group) bool { return g.count(complete) > 0 }); at >= 0 {
		return fmt.Sprintf("%s reaches beyond the storage on %s, so ask for keys within that", key, groups[at].keyExpr)
	}
	if len(groups) > 0 {
		return fmt.Sprintf("the storage on %s is not declared complete", groups[0].keyExpr)
	}
	return "no storage that can be reached covers " + key
}
