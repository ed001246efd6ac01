// Package memory is the volume that keeps its data in the process alone.
package memory

import (
	"slices"
	"sync"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/internal/binenc"
)

// writesPerTurn is how many writes a commit applies before it lets gets in.
const writesPerTurn = 64

// Open returns an empty store.
func Open() backends.Store { return ordered.New(NewMap()) }

// NewMap returns an empty map.
func NewMap() *Map { return &Map{tree: newTree()} }

// Map is an ordered.Map in a copy-on-write tree.
type Map struct {
	commitMu sync.Mutex   // held through a commit, so that no snapshot splits one
	treeMu   sync.RWMutex // guards tree against Get
	tree     *tree
	shared   *tree // a frozen copy of tree since the last commit; under commitMu
	batch    batch
}

// Clone returns an independent map with the same entries, in constant time.
func (m *Map) Clone() *Map {
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	return &Map{tree: m.copyTree()}
}

func (m *Map) copyTree() *tree {
	m.treeMu.Lock()
	defer m.treeMu.Unlock()
	return m.tree.copy()
}

// Get implements ordered.Map.
func (m *Map) Get(dst, key []byte) ([]byte, error) {
	m.treeMu.RLock()
	found := m.tree.get(binenc.Alias(key))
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
	for turn := range slices.Chunk(b.Writes, writesPerTurn) {
		m.treeMu.Lock()
		for _, w := range turn {
			if it := newItem(w.Bytes, w.KeyLen); it.valueLen > 0 {
				m.tree.set(it)
			} else {
				m.tree.delete(it.key())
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
