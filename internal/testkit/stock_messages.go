package testkit

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

// QoS is the quality of service of a message, in the words of Zenoh's config.
type QoS struct {
	// Priority is "real_time" to "background"; "data" by default.
	Priority string `json:"priority,omitzero"`
	// Congestion is "block" or "drop". Unlike in Zenoh, "block" is the default,
	// so that a busy machine loses nothing.
	Congestion string `json:"congestion_control,omitzero"`
	Express    bool   `json:"express,omitzero"`
}

// Source is a sample's source info. A stock node can only name itself as the
// source, so only Sequence counts when it sends.
type Source struct {
	ID       hlc.ID `json:"id,omitzero"`
	Entity   uint32 `json:"entity"`
	Sequence uint32 `json:"sequence"`
}

// Sample is a put or a delete that a stock node sends or has received.
type Sample struct {
	Key      string `json:"key"`
	Delete   bool   `json:"delete,omitzero"`
	Payload  []byte `json:"payload,omitzero"`
	Encoding string `json:"encoding,omitzero"`
	// Timestamp is sent in whole nanoseconds; see Stamp.
	Timestamp  hlc.Timestamp `json:"timestamp,omitzero"`
	Attachment []byte        `json:"attachment,omitzero"` // nil for none
	Source     *Source       `json:"source,omitzero"`
	QoS
}

// String returns "key=payload", or "key deleted".
func (s Sample) String() string {
	if s.Delete {
		return s.Key + " deleted"
	}
	return fmt.Sprintf("%s=%.200s", s.Key, s.Payload)
}

// Reply is a sample, or else an error with its text in Payload.
type Reply struct {
	Sample
	IsError bool   `json:"is_error,omitzero"`
	Replier hlc.ID `json:"replier,omitzero"`
}

// String returns that of the sample, or "error: text".
func (r Reply) String() string {
	if r.IsError {
		return "error: " + string(r.Payload)
	}
	return r.Sample.String()
}

// Query is a get that a stock node sends or has received.
type Query struct {
	Selector string `json:"selector"`
	// Target is "best_matching" (the default), "all" or "all_complete".
	Target string `json:"target,omitzero"`
	// Consolidation is "auto" (the default), "none", "monotonic" or "latest".
	Consolidation string `json:"consolidation,omitzero"`
	// Timeout is Patience by default.
	Timeout    time.Duration `json:"timeout,omitzero"`
	Payload    []byte        `json:"payload,omitzero"` // nil for none
	Encoding   string        `json:"encoding,omitzero"`
	Attachment []byte        `json:"attachment,omitzero"`
	QoS
	// Preceding is sent right before the query, with no pause between.
	Preceding []Sample `json:"preceding,omitzero"`
}

// Strings returns the text of each item, in order. It is never nil.
func Strings[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return texts
}

// Stream keeps all that an entity of a stock node has received.
type Stream[T any] struct {
	Entity
	mu    sync.Mutex
	items []T
	err   error
}

func (s *Stream[T]) add(event json.RawMessage) {
	var item T
	err := json.Unmarshal(event, &item)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
	if err != nil {
		s.err = err
	}
}

func (s *Stream[T]) test() testing.TB { return s.node.t }

// All returns what has arrived so far, in order.
func (s *Stream[T]) All() []T {
	s.test().Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	must.Pass(s.test(), s.err)
	return slices.Clone(s.items)
}

// Wait returns All once at least n have arrived.
func (s *Stream[T]) Wait(n int) []T {
	s.test().Helper()
	Eventually(s.test(), func() error {
		if items := s.All(); len(items) < n {
			return fmt.Errorf("%d of %d arrived, ending with %v", len(items), n, items[max(0, len(items)-10):])
		}
		return nil
	})
	return s.All()
}
