package memory

import (
	"sync/atomic"

	"github.com/tidwall/btree"
)

// aboveAll bounds the last page. No key of the layout starts with this byte.
const aboveAll = "\xff"

var epochs atomic.Uint64

// tree is a copy-on-write sorted set of items: a B-tree of pages, by their
// upper bounds. Only the last page can be empty.
type tree struct {
	pages *btree.Map[string, *page]
	epoch uint64
}

func newTree() *tree {
	t := &tree{pages: new(btree.Map[string, *page]), epoch: epochs.Add(1)}
	t.pages.Set(aboveAll, &page{high: aboveAll})
	return t
}

// copy takes constant time. Afterwards neither tree owns a page.
func (t *tree) copy() *tree {
	t.epoch = epochs.Add(1)
	return &tree{pages: t.pages.Copy(), epoch: epochs.Add(1)}
}

// pageFor returns the page whose bounds hold key.
func (t *tree) pageFor(key string) (found *page) {
	t.pages.Ascend(key, func(_ string, p *page) bool {
		found = p
		return false
	})
	return found
}

func (t *tree) own(p *page) *page {
	if p.epoch != t.epoch {
		p = new(*p)
		p.epoch = t.epoch
		t.pages.Set(p.high, p)
	}
	return p
}

func (t *tree) get(key string) item {
	p := t.pageFor(key)
	if at, found := p.search(key); found {
		return p.items[at]
	}
	return item{}
}

func (t *tree) set(it item) {
	p := t.own(t.pageFor(it.key()))
	at, found := p.search(it.key())
	if found {
		p.items[at] = it
		return
	}
	if p.insert(at, it); p.count == pageItems {
		lower := p.split()
		t.pages.Set(lower.high, lower)
	}
}

func (t *tree) delete(key string) {
	p := t.pageFor(key)
	at, found := p.search(key)
	switch {
	case !found:
	case p.count > 1 || p.high == aboveAll:
		t.own(p).remove(at)
	default:
		t.pages.Delete(p.high)
		next := t.own(t.pageFor(p.high))
		next.setBounds(p.low, next.high)
	}
}
