package netcore

import (
	"errors"
	"slices"
	"strings"

	"github.com/varve-io/varve/hlc"
)

// Reply is one answer to a query.
type Reply struct {
	Sample
	// Responder is the node that answered, or zero if it did not say.
	Responder hlc.ID
}

// Clone returns a copy that shares no buffer with r.
func (r *Reply) Clone() *Reply {
	c := *r
	c.detach()
	return &c
}

// own is Clone for the one asker of a reply, which may have a large payload as it is.
func (r *Reply) own() *Reply {
	if !r.From.Lasting(r.Payload) {
		return r.Clone()
	}
	c := *r
	c.Payload = nil
	c.detach()
	c.Payload = slices.Clip(r.Payload)
	return &c
}

// ReplyError is an error reply: a queryable's own, or a node's report that
// part of the answer is missing.
type ReplyError struct {
	Payload   []byte
	Encoding  Encoding
	Responder hlc.ID
}

// Error returns the payload as text.
func (e *ReplyError) Error() string { return string(e.Payload) }

// Is recognises the errors that nodes send as text.
func (e *ReplyError) Is(target error) bool {
	text, _, _ := strings.Cut(string(e.Payload), ": ")
	return slices.ContainsFunc([]error{ErrTimeout, ErrClosed, ErrNotConnected, ErrDenied}, func(known error) bool {
		return errors.Is(known, target) && known.Error() == text
	})
}

// consolidator thins out the replies for each key. A reply without a timestamp
// sorts lowest, and of two equal ones the later to arrive wins.
type consolidator struct {
	mode   Consolidation
	newest map[string]int // index into held; nil while keys come in order, as a storage's do
	held   []*Reply       // in the order that their keys first came
}

// admits reports whether r is to be delivered now.
func (c *consolidator) admits(r *Reply) bool {
	if c.mode == ConsolidateNone {
		return true
	}
	i, seen := c.find(r.Key)
	if seen && r.Timestamp.Before(c.held[i].Timestamp) {
		return false
	}
	kept := r
	if c.mode == ConsolidateMonotonic {
		kept = &Reply{Sample: Sample{Key: r.Key, Timestamp: r.Timestamp}}
	}
	if kept = kept.own(); !seen {
		i, c.held = len(c.held), append(c.held, nil)
	}
	if c.held[i] = kept; c.newest != nil {
		c.newest[kept.Key] = i
	}
	return c.mode == ConsolidateMonotonic
}

func (c *consolidator) find(key string) (i int, seen bool) {
	if c.newest == nil {
		if last := len(c.held) - 1; last < 0 || c.held[last].Key <= key {
			return last, last >= 0 && c.held[last].Key == key
		}
		c.newest = make(map[string]int, len(c.held))
		for i, r := range c.held {
			c.newest[r.Key] = i
		}
	}
	i, seen = c.newest[key]
	return i, seen
}

// rest returns the replies that were held until the end.
func (c *consolidator) rest() []*Reply {
	if c.mode != ConsolidateLatest {
		return nil
	}
	return c.held
}
