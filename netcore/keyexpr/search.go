package keyexpr

import "math/bits"

// Intersecting calls yield once for each stored expression that intersects
// expr, in no particular order, until yield returns false.
func (t *Tree[V]) Intersecting(expr string, yield func(expr string, value V) bool) {
	var inline [16]string
	s := search{chunks: inline[:0]}
	for chunk, rest := first(expr); chunk != ""; chunk, rest = first(rest) {
		if len(s.chunks) == maxSearchChunks {
			t.root.all(func(stored string, value V) bool { return !Intersects(stored, expr) || yield(stored, value) })
			return
		}
		here := positions(1) << len(s.chunks)
		switch {
		case isVerbatim(chunk):
			s.verbatim |= here
		case chunk == anyChunks:
			s.open |= here
			s.wild |= here
		case IsWild(chunk):
			s.wild |= here
		}
		s.chunks = append(s.chunks, chunk)
	}
	t.root.search(&s, s.skipOpen(1), yield)
}

// positions is a set of places in the searched expression: bit i is set if the
// path so far can match its first i chunks. Carrying the whole set down the
// tree visits each node at most once, however many wildcards there are.
type positions uint64

// maxSearchChunks is what positions can hold; longer expressions are compared
// with every entry.
const maxSearchChunks = 63

type search struct {
	chunks               []string
	open, wild, verbatim positions // chunks that are "**", any wildcard, verbatim
}

func (s *search) end() positions { return 1 << len(s.chunks) }

// skipOpen lets each "**" match nothing. In canonical form two are never adjacent.
func (s *search) skipOpen(at positions) positions { return at | (at&s.open)<<1 }

// step returns where one more stored chunk leads.
func (s *search) step(at positions, chunk string) (next positions) {
	if chunk == anyChunks {
		for absorbable := (s.end() - 1) &^ s.verbatim; next != at; {
			next, at = at, at|(at&absorbable)<<1
		}
		return next
	}
	if !isVerbatim(chunk) {
		next = at & s.open
	}
	for rest := at &^ (s.open | s.end()); rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(uint64(rest)); chunksIntersect(s.chunks[i], chunk) {
			next |= 2 << i
		}
	}
	return s.skipOpen(next)
}

func (n *node[V]) search(s *search, at positions, yield func(string, V) bool) bool {
	if at == 0 {
		return true
	}
	if n.expr != "" && at&s.end() != 0 && !yield(n.expr, n.value) {
		return false
	}
	if n.many != nil && !n.many.search(s, s.step(at, anyChunks), yield) ||
		n.one != nil && !n.one.search(s, s.step(at, anyChunk), yield) ||
		n.patterns != nil && !searchEach(n.patterns, s, at, yield) {
		return false
	}
	if n.literal == nil {
		return true
	}
	if at&s.wild != 0 {
		return searchEach(n.literal, s, at, yield)
	}
	for rest := at &^ s.end(); rest != 0; {
		chunk := s.chunks[bits.TrailingZeros64(uint64(rest))]
		var same positions
		for others := rest; others != 0; others &= others - 1 {
			if i := bits.TrailingZeros64(uint64(others)); s.chunks[i] == chunk {
				same |= 1 << i
			}
		}
		rest &^= same
		if child := n.literal[chunk]; child != nil && !child.search(s, s.skipOpen(same<<1), yield) {
			return false
		}
	}
	return true
}

func searchEach[V any](children map[string]*node[V], s *search, at positions, yield func(string, V) bool) bool {
	for chunk, child := range children {
		if !child.search(s, s.step(at, chunk), yield) {
			return false
		}
	}
	return true
}
