package cli

import (
	"context"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
)

// repeats finds the rows without timestamps that an earlier import has stored.
// Written again, they would be new events. A key's rows are a repeat only if
// they are, all of them and in order, its newest versions: that the last one is
// its value says nothing of the others.
type repeats struct {
	seed maphash.Seed
	// keys is by hash. Two keys that share one look like no repeat.
	keys map[uint64]series
}

// series sums up the unstamped rows of one key.
type series struct {
	sum  uint64
	rows int
	// Once asked is set, skip is how many of the rows to come are repeats.
	skip           int
	asked, deletes bool
}

func newRepeats() *repeats { return &repeats{seed: maphash.MakeSeed(), keys: map[uint64]series{}} }

func (r *repeats) hash(e *backends.Event) uint64 {
	type content struct {
		kind                backends.Kind
		encoding            backends.Encoding
		payload, attachment uint64
	}
	if e.Kind != backends.Put {
		return 0
	}
	return maphash.Comparable(r.seed, content{e.Kind, e.Encoding, maphash.Bytes(r.seed, e.Payload), maphash.Bytes(r.seed, e.Attachment)})
}

func (r *repeats) extend(sum, next uint64) uint64 {
	return maphash.Comparable(r.seed, [2]uint64{sum, next})
}

// note takes each row before drop sees the first of its key.
func (r *repeats) note(e *backends.Event) {
	if !e.Timestamp.IsZero() {
		return
	}
	key := maphash.String(r.seed, e.Key)
	if s := r.keys[key]; !s.asked {
		r.keys[key] = series{sum: r.extend(s.sum, r.hash(e)), rows: s.rows + 1, deletes: s.deletes || e.Kind != backends.Put}
	}
}

// drop removes the repeats from batch.
func (r *repeats) drop(ctx context.Context, c *connection, batch []backends.Event, acks int) []backends.Event {
	type question struct {
		key      uint64
		versions []storedRow
		failed   bool
	}
	var questions []*question
	gets := newGets(ctx, c)
	for i := range batch {
		key := maphash.String(r.seed, batch[i].Key)
		s := r.keys[key]
		if s.asked || !batch[i].Timestamp.IsZero() {
			continue
		}
		q, query := &question{key: key}, batch[i].Key
		if s.rows > 1 || s.deletes {
			query = selector.With(query, "_time=[..];_deletes;_last="+strconv.Itoa(s.rows))
		}
		s.asked = true
		r.keys[key], questions = s, append(questions, q)
		if acks > 1 { // which also brings the rows to that many replicas
			query = selector.With(query, "_complete="+strconv.Itoa(acks))
		}
		gets.ask(query, func(reply *netcore.Reply, err error) bool {
			if q.failed = err != nil; err == nil {
				q.versions = append(q.versions, storedRow{reply.Timestamp, r.hash(new(storage.EventOf(&reply.Sample)))})
			}
			return !q.failed
		})
	}
	gets.wait()
	for _, q := range questions {
		if s := r.keys[q.key]; !q.failed && r.endsWith(q.versions, s) { // a key that cannot be read is written
			s.skip = s.rows
			r.keys[q.key] = s
		}
	}
	return slices.DeleteFunc(batch, func(e backends.Event) bool {
		key := maphash.String(r.seed, e.Key)
		s := r.keys[key]
		if s.skip == 0 || !e.Timestamp.IsZero() {
			return false
		}
		s.skip--
		r.keys[key] = s
		return true
	})
}

type storedRow struct {
	at   hlc.Timestamp
	hash uint64
}

// endsWith takes the versions that any number of storages gave.
func (r *repeats) endsWith(versions []storedRow, s series) bool {
	slices.SortFunc(versions, func(a, b storedRow) int { return a.at.Compare(b.at) })
	versions = slices.Compact(versions)
	var sum uint64
	for _, v := range versions[max(0, len(versions)-s.rows):] {
		sum = r.extend(sum, v.hash)
	}
	return sum == s.sum
}
