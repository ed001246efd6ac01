package memory

import (
	"github.com/tidwall/btree"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
)

type snapshot struct{ tree *btree.BTreeG[item] }

func (s snapshot) Iterator() (ordered.Iterator, error) {
	it := &iterator{tree: s.tree}
	it.position.Init(s.tree, false)
	return it, nil
}

func (snapshot) Close() error { return nil }

type iterator struct {
	tree     *btree.BTreeG[item]
	position btree.IterG[item]
	hint     btree.PathHint
}

func (it *iterator) entry(valid bool) backends.Entry {
	if !valid {
		return backends.Entry{}
	}
	return it.position.Item().entry()
}

func (it *iterator) SeekGE(key []byte) backends.Entry {
	return it.entry(it.position.SeekHint(probe(key), &it.hint))
}

func (it *iterator) SeekLT(key []byte) backends.Entry {
	if it.SeekGE(key).Key == nil {
		return it.entry(it.position.Last())
	}
	return it.Prev()
}

func (it *iterator) Find(key []byte) backends.Entry {
	found, _ := it.tree.GetHint(probe(key), &it.hint)
	return found.entry()
}

func (it *iterator) Next() backends.Entry { return it.entry(it.position.Next()) }
func (it *iterator) Prev() backends.Entry { return it.entry(it.position.Prev()) }
func (it *iterator) Bound(_, _ []byte)    {}
func (it *iterator) Err() error           { return nil }
func (it *iterator) Close() error         { return nil }
