package routing

import (
	"container/heap"
	"math"

	"github.com/varve-io/varve/hlc"
)

// defaultWeight is that of a link for which neither end sets one.
const defaultWeight = 100

// tree is this node's part in the shortest-path tree of one source router.
// Nothing else prevents loops or repeats, so every router must find the same tree.
type tree struct {
	children []*face
	// below gives, by router number, the child that leads to that router.
	below []*face
}

// toward returns the child that leads to a router, or nil if none does.
func (n *node) toward(router *node) *face {
	if n == nil || router.number >= len(n.below) {
		return nil
	}
	return n.below[router.number]
}

// edgeWeight returns the weight between two routers that list each other. A
// hash of their ids adds up to 1%, which is the only tie-break that Zenoh has.
func edgeWeight(a, b *node) (weight float64, linked bool) {
	fromA, aLists := a.links[b.id]
	fromB, bLists := b.links[a.id]
	if !aLists || !bLists {
		return 0, false
	}
	base := max(fromA, fromB)
	if base == 0 {
		base = defaultWeight
	}
	return perturb(base, a.id, b.id), true
}

func perturb(base uint16, a, b hlc.ID) float64 {
	if a.Compare(b) > 0 {
		a, b = b, a
	}
	fraction := float64(uint32(sipHash13(append(a[:], b[:]...)))) / math.MaxUint32
	// The conversions forbid a fused multiply-add, which would round differently.
	return float64(float64(base) * (1 + float64(0.01*fraction)))
}

type step struct {
	to     int
	weight float64
}

// pathFinder runs Dijkstra's algorithm on one state of a graph.
type pathFinder struct {
	graph    *graph
	edges    [][]step
	distance []float64
	previous []int
	settled  []int // in order of distance
	queue    frontier
}

func newPathFinder(g *graph) *pathFinder {
	size := len(g.nodes)
	p := &pathFinder{graph: g, edges: make([][]step, size), distance: make([]float64, size), previous: make([]int, size)}
	for _, n := range g.all() {
		for id := range n.links {
			if other := g.byID[id]; other != nil {
				if weight, linked := edgeWeight(n, other); linked {
					p.edges[n.number] = append(p.edges[n.number], step{other.number, weight})
				}
			}
		}
	}
	p.search(g.self)
	for _, n := range g.all() {
		n.distance = p.distance[n.number]
	}
	return p
}

func (p *pathFinder) search(root *node) {
	for i := range p.distance {
		p.distance[i], p.previous[i] = math.Inf(1), -1
	}
	p.distance[root.number], p.settled = 0, p.settled[:0]
	for p.queue = append(p.queue, step{to: root.number}); len(p.queue) > 0; {
		at := heap.Pop(&p.queue).(step)
		if at.weight > p.distance[at.to] {
			continue
		}
		p.settled = append(p.settled, at.to)
		for _, edge := range p.edges[at.to] {
			if total := at.weight + edge.weight; total < p.distance[edge.to] {
				p.distance[edge.to], p.previous[edge.to] = total, at.to
				heap.Push(&p.queue, step{edge.to, total})
			}
		}
	}
}

func (p *pathFinder) treeOf(source *node) tree {
	g := p.graph
	p.search(source)
	t := tree{below: make([]*face, len(g.nodes))}
	for _, n := range p.settled[1:] {
		if parent := p.previous[n]; parent == g.self.number {
			t.below[n] = g.neighbours[g.nodes[n].id]
			t.children = append(t.children, t.below[n])
		} else {
			t.below[n] = t.below[parent]
		}
	}
	return t
}

// frontier is a heap of the distances found so far.
type frontier []step

func (f frontier) Len() int           { return len(f) }
func (f frontier) Less(i, j int) bool { return f[i].weight < f[j].weight }
func (f frontier) Swap(i, j int)      { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(s any)        { *f = append(*f, s.(step)) }

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
