package keyexpr

import "iter"

// Tree maps key expressions to values, and finds those that intersect an
// expression without looking at the rest. The zero value is an empty tree.
// Readers may share it; a writer needs it to itself.
type Tree[V any] struct {
	root node[V]
	size int
}

type node[V any] struct {
	// The children, by the kind of their chunk: plain text, "$*" within text, "*" and "**".
	literal, patterns map[string]*node[V]
	one, many         *node[V]
	expr              string // empty if the node holds no value
	value             V
}

func (n *node[V]) child(chunk string) *node[V] {
	switch {
	case chunk == anyChunk:
		return n.one
	case chunk == anyChunks:
		return n.many
	case IsWild(chunk):
		return n.patterns[chunk]
	}
	return n.literal[chunk]
}

// setChild adds a child, or removes it if child is nil.
func (n *node[V]) setChild(chunk string, child *node[V]) {
	children := &n.literal
	switch {
	case chunk == anyChunk:
		n.one = child
		return
	case chunk == anyChunks:
		n.many = child
		return
	case IsWild(chunk):
		children = &n.patterns
	}
	switch {
	case child != nil && *children == nil:
		*children = map[string]*node[V]{chunk: child}
	case child != nil:
		(*children)[chunk] = child
	case len(*children) == 1:
		*children = nil
	default:
		delete(*children, chunk)
	}
}

func (n *node[V]) hasWildChild() bool { return n.patterns != nil || n.one != nil || n.many != nil }

// Len returns the number of expressions.
func (t *Tree[V]) Len() int { return t.size }

// Set stores value under expr. The tree keeps the string.
func (t *Tree[V]) Set(expr string, value V) {
	n := &t.root
	for chunk, rest := first(expr); chunk != ""; chunk, rest = first(rest) {
		child := n.child(chunk)
		if child == nil {
			child = &node[V]{}
			n.setChild(chunk, child)
		}
		n = child
	}
	if n.expr == "" {
		t.size++
	}
	n.expr, n.value = expr, value
}

// Get returns the value stored under exactly expr.
func (t *Tree[V]) Get(expr string) (value V, ok bool) {
	n := &t.root
	for chunk, rest := first(expr); chunk != ""; chunk, rest = first(rest) {
		if n = n.child(chunk); n == nil {
			return value, false
		}
	}
	return n.value, n.expr != ""
}

// Delete removes expr and reports whether it was there.
func (t *Tree[V]) Delete(expr string) bool {
	found := t.root.remove(expr)
	if found {
		t.size--
	}
	return found
}

func (n *node[V]) remove(expr string) (found bool) {
	chunk, rest := first(expr)
	if chunk == "" {
		var none V
		found, n.expr, n.value = n.expr != "", "", none
		return found
	}
	child := n.child(chunk)
	if child == nil || !child.remove(rest) {
		return false
	}
	if child.expr == "" && child.literal == nil && !child.hasWildChild() {
		n.setChild(chunk, nil)
	}
	return true
}

// All yields every expression and its value, in no particular order.
func (t *Tree[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) { t.root.all(yield) }
}

func (n *node[V]) all(yield func(string, V) bool) bool {
	if n.expr != "" && !yield(n.expr, n.value) {
		return false
	}
	for _, children := range [...]map[string]*node[V]{n.literal, n.patterns} {
		for _, child := range children {
			if !child.all(yield) {
				return false
			}
		}
	}
	return (n.one == nil || n.one.all(yield)) && (n.many == nil || n.many.all(yield))
}
