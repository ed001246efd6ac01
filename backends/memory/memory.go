// Package memory is the volume that keeps its data in the process alone.
package memory

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/tidwall/btree"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/internal/binenc"
)

// writesPerTurn is how many writes a commit applies before it lets gets in.
const writesPerTurn = 64

// Open returns an empty store.
func Open() backends.Store { return ordered.New(NewMap()) }

// NewMap returns an empty map.
func NewMap() *Map {
	return &Map{tree: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// item is a key followed by its value in one allocation, which never changes.
// One pointer an item keeps both the tree and the collector's work small.
type item struct {
	bytes            *byte
	keyLen, valueLen uint32
}

func newItem(both []byte, keyLen int) item {
	return item{unsafe.SliceData(both), uint32(keyLen), uint32(len(both) - keyLen)}
}

func probe(key []byte) item { return newItem(key, len(key)) }

func (i item) entry() backends.Entry {
	both := unsafe.Slice(i.bytes, i.keyLen+i.valueLen)
	return backends.Entry{Key: both[:i.keyLen:i.keyLen], Value: both[i.keyLen:]}
}

func less(a, b item) bool {
	return binenc.Alias(unsafe.Slice(a.bytes, a.keyLen)) < binenc.Alias(unsafe.Slice(b.bytes, b.keyLen))
}

// Map is an ordered.Map in a copy-on-write B-tree.
type Map struct {
	commitMu sync.Mutex   // held through a commit, so that no snapshot splits one
	treeMu   sync.RWMutex // guards tree against Get
	tree     *btree.BTreeG[item]
	shared   *btree.BTreeG[item] // a frozen copy of tree since the last commit; under commitMu
	batch    batch
}

// Clone returns an independent map with the same entries, in constant time.
func (m *Map) Clone() *Map {
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	return &Map{tree: m.copyTree()}
}

func (m *Map) copyTree() *btree.BTreeG[item] {
	m.treeMu.Lock()
	defer m.treeMu.Unlock()
	return m.tree.Copy()
}

// Get implements ordered.Map.
func (m *Map) Get(dst, key []byte) ([]byte, error) {
	m.treeMu.RLock()
	found, _ := m.tree.Get(probe(key))
	m.treeMu.RUnlock()
	return append(dst, found.entry().Value...), nil
}

// Snapshot implements ordered.Map.
func (m *Map) Snapshot() (ordered.Snapshot, error) {
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	if m.shared == nil {
		m.shared = m.copyTree()
	}
	return snapshot{m.shared}, nil
}

// Begin implements ordered.Map. The batch reads the live tree, which only its
// own commit changes.
func (m *Map) Begin() (ordered.Batch, error) {
	m.batch.m, m.batch.tree = m, m.tree
	return &m.batch, nil
}

// Sync implements ordered.Map. There is nothing to make durable.
func (m *Map) Sync() error { return nil }

// Admit implements ordered.Map.
func (m *Map) Admit(e *backends.Event) error { return ordered.CheckSize(e) }

// Close implements ordered.Map.
func (m *Map) Close() error { return nil }

type batch struct {
	snapshot
	ordered.Pending
	m *Map
}

func (b *batch) Commit() error {
	m := b.m
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	m.shared = nil
	var hint btree.PathHint
	for turn := range slices.Chunk(b.Writes, writesPerTurn) {
		m.treeMu.Lock()
		for _, w := range turn {
			if it := newItem(w.Bytes, w.KeyLen); it.valueLen > 0 {
				m.tree.SetHint(it, &hint)
			} else {
				m.tree.DeleteHint(it, &hint)
			}
		}
		m.treeMu.Unlock()
	}
	return nil
}

func (b *batch) Close() error {
	b.Reset()
	return nil
}
