package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

const pageSize = 500

// reader is one tenant's client.
type reader struct {
	tenant  string
	session *netcore.Session
}

// get returns the records that a selector finds, by name.
func (r *reader) get(ctx context.Context, sel string, options ...netcore.Option) ([]record, error) {
	var records []record
	for reply, err := range r.session.Get(ctx, sel, options...) {
		if err != nil {
			return nil, err
		}
		var found record
		if err := json.Unmarshal(reply.Payload, &found); err != nil {
			return nil, fmt.Errorf("%s: %w", reply.Key, err)
		}
		records = append(records, found)
	}
	slices.SortFunc(records, func(a, b record) int { return strings.Compare(a.Name, b.Name) })
	return records, nil
}

// all reads the tenant's records a page at a time.
func (r *reader) all(ctx context.Context) (records []record, pages int, err error) {
	first := fmt.Sprintf("%s?_limit=%d", keyOf(r.tenant, "*"), pageSize)
	for next := first; ; pages++ {
		page, err := r.get(ctx, next)
		if err != nil || len(page) == 0 {
			return records, pages, err
		}
		// The limit is for each that answers, and one may be a change behind.
		records = append(records, page[:min(len(page), pageSize)]...)
		next = selector.With(first, "_after="+selector.Quote(keyOf(r.tenant, records[len(records)-1].Name)))
	}
}

// watch returns a line for each change to the tenant's records.
func (r *reader) watch() (<-chan string, error) {
	changes := make(chan string, 16)
	_, err := r.session.Subscribe(keyOf(r.tenant, "*"), func(s *netcore.Sample) {
		if s.Kind == netcore.Delete {
			changes <- s.Key + " is gone"
		} else {
			changes <- s.Key + " is now " + string(s.Payload)
		}
	})
	return changes, err
}
