package memory

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/internal/binenc"
)

type snapshot struct{ tree *tree }

func (s snapshot) Iterator() (ordered.Iterator, error) { return &iterator{tree: s.tree}, nil }
func (snapshot) Close() error                          { return nil }

type iterator struct {
	tree *tree
	page *page
	at   int
}

func (it *iterator) seek(key string) {
	if p := it.page; p == nil || key <= p.low || key > p.high {
		it.page = it.tree.pageFor(key)
	}
	it.at, _ = it.page.search(key)
}

func (it *iterator) SeekGE(key []byte) backends.Entry {
	it.seek(binenc.Alias(key))
	it.at--
	return it.Next()
}

func (it *iterator) SeekLT(key []byte) backends.Entry {
	it.seek(binenc.Alias(key))
	return it.Prev()
}

func (it *iterator) Find(key []byte) backends.Entry { return it.tree.get(binenc.Alias(key)).entry() }

func (it *iterator) Next() backends.Entry {
	for it.at++; it.at >= int(it.page.count); it.at = 0 {
		if it.page.high == aboveAll {
			return backends.Entry{}
		}
		it.page = it.tree.pageFor(it.page.high + "\x00")
	}
	return it.page.items[it.at].entry()
}

func (it *iterator) Prev() backends.Entry {
	if it.at--; it.at < 0 {
		if it.page.low == "" {
			return backends.Entry{}
		}
		it.page = it.tree.pageFor(it.page.low)
		it.at = int(it.page.count) - 1
	}
	return it.page.items[it.at].entry()
}

func (it *iterator) Bound(_, _ []byte) {}
func (it *iterator) Err() error        { return nil }
func (it *iterator) Close() error      { return nil }
