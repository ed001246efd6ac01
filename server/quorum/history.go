package quorum

import (
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/selector"
)

// keysAhead is how many keys' histories are read at once, so that a query over
// many keys does not wait out a round trip for each.
const keysAhead = 16

// walk is a way through one key's history.
type walk struct {
	span  backends.Span
	order backends.Order
}

func expectedWalk(options *selector.Options) walk {
	w := walk{span: backends.AllTime, order: backends.Order(options.Last > 0 || options.HasAt)}
	if options.HasTime {
		w.span = backends.Span(options.Time)
	} else if options.HasAt {
		w.span.To = options.At
	}
	return w
}

// past returns what is left of w from the instant of t on.
func (w walk) past(t hlc.Time) walk {
	if w.order == backends.OldestFirst {
		w.span.From = max(w.span.From, t)
	} else {
		w.span.To = min(w.span.To, t)
	}
	return w
}

func (m *merged) historyPage(key string, w walk, after hlc.Timestamp, limit int) (*page, error) {
	r := request{op: opHistory, mustCount: true, keys: []string{key}, span: w.span, order: w.order, after: after, limit: limit}
	return m.read(same(&r), func(answers []answer) *page {
		return mergeHistory(answers, w.order, m.wildcards.marks.PurgedUpTo(key, 0))
	})
}

// expectedPage returns the first page of the expected walk through the current
// key, and starts reading those of the next keys.
func (m *merged) expectedPage() (*page, error) {
	records := m.page.events[m.at:]
	if m.ahead == nil {
		m.ahead = map[string]func() (*page, error){}
	}
	maps.DeleteFunc(m.ahead, func(key string, _ func() (*page, error)) bool { return key < records[0].Key })
	for _, record := range records[:min(len(records), keysAhead)] {
		if key := record.Key; m.ahead[key] == nil {
			read := sync.OnceValues(func() (*page, error) { return m.historyPage(key, m.expected, hlc.Timestamp{}, firstPageEvents) })
			m.ahead[key] = read
			m.c.workers.Go(func() { _, _ = read() }) // whoever needs it gets the same result
		}
	}
	return m.ahead[records[0].Key]()
}

// firstPage starts a walk through the current key from the expected page, if
// that holds its beginning. It may then have events outside the walk's span.
func (m *merged) firstPage(key string, w walk) (*page, error) {
	if expected := m.expected; expected.span.Contains(w.span.From) && expected.span.Contains(w.span.To) {
		p, err := m.expectedPage()
		if err != nil || w.order == expected.order {
			return p, err
		}
		unread := backends.Span{From: 1}
		if p.last != nil {
			unread = walk{w.span, expected.order}.past(p.last.Timestamp.Time).span
		}
		if unread.From > unread.To {
			reversed := &page{events: slices.Clone(p.events)}
			slices.Reverse(reversed.events)
			return reversed, nil
		}
	}
	return m.historyPage(key, w, hlc.Timestamp{}, firstPageEvents)
}

// History serves only the key that the executor has.
func (m *merged) History(key string, span backends.Span, order backends.Order, _ backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		w := walk{span, order}
		p, err := m.firstPage(key, w)
		for limit := firstPageEvents; err == nil; {
			for _, e := range p.events {
				if span.Contains(e.Timestamp.Time) && !yield(e, nil) {
					return
				}
			}
			if p.last == nil {
				return
			}
			if w, limit = w.past(p.last.Timestamp.Time), min(4*limit, maxPageEvents); w.span.From > w.span.To {
				return
			}
			p, err = m.historyPage(key, w, p.last.Timestamp, limit)
		}
		yield(nil, err)
	}
}
