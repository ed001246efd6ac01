package routing

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/wire"
)

// Extensions of ours. Stock nodes pass them on.
const (
	// extViews, in a query, is an encoded filter.Views.
	extViews = 12
	// extIdle, in a query, is a timeout in milliseconds that each reply restarts.
	extIdle = 13
	// extPlan, in a query, is an encoded plan.
	extPlan = 14
	// extReceipt, in an ERR, names a group whose chosen member has finished. A
	// stock router ends a lost branch silently, so only this proves that it has.
	extReceipt = 14
)

// plan decides who answers a BestMatching query: one member of each group, and
// the ordinary queryables that Zenoh's rule picks as if there were no groups.
//
// The first node to meet a group chooses its member. Each branch carries the
// choices so far, and later nodes only follow them:
//
//	u8 1 if ordinary queryables are to hear it, then for each group:
//	u64 group, and the 16-byte id of its member's node, or zeros if that is on another branch
type plan struct {
	choices []choice
	// ordinary says that queryables outside groups are to hear the query.
	ordinary bool
	// nearest is the nearest complete one of them, which shields the others.
	nearest *candidate
}

type choice struct {
	group uint64
	id    hlc.ID
	via   *candidate // nil if the member does not lie ahead
	ours  bool       // chosen at this node
}

const choiceSize = 8 + len(hlc.ID{})

// inherit starts from the plan in a query, if it has one.
func (p *plan) inherit(extensions wire.Extensions) (found bool) {
	p.ordinary = true
	if len(extensions) == 0 {
		return false
	}
	b, _ := extensions.Bytes(extPlan)
	if len(b)%choiceSize != 1 {
		return false
	}
	p.ordinary = b[0] == 1
	for b = b[1:]; len(b) > 0; b = b[choiceSize:] {
		p.choices = append(p.choices, choice{group: binary.LittleEndian.Uint64(b), id: hlc.ID(b[8:choiceSize])})
	}
	return true
}

// choose completes the plan.
func (p *plan) choose(candidates []candidate, prefer func(string) Traits, parameters string) {
	for i := range candidates {
		c := &candidates[i]
		if c.group == 0 {
			if c.complete && (p.nearest == nil || c.distance < p.nearest.distance) {
				p.nearest = c
			}
			continue
		}
		ch := p.find(c.group)
		if ch == nil {
			p.choices = append(p.choices, choice{group: c.group, id: c.id, via: c, ours: true})
		} else if (ch.ours || ch.id == c.id) && (ch.via == nil || c.beats(ch.via, prefer, parameters)) {
			ch.id, ch.via = c.id, c
		}
	}
	if len(p.choices) > 1 && prefer != nil && parameters != "" {
		p.excuse(prefer(parameters))
	}
}

// excuse leaves out the groups that lack the wanted traits, if one that has
// them covers the whole key.
func (p *plan) excuse(wanted Traits) {
	able := func(c *candidate) bool { return c.traits&wanted == wanted }
	if !slices.ContainsFunc(p.choices, func(ch choice) bool { return ch.via != nil && ch.via.includes && able(ch.via) }) {
		return
	}
	for i, ch := range p.choices {
		if ch.ours && !able(ch.via) {
			p.choices[i] = choice{group: ch.group}
		}
	}
}

func (p *plan) find(group uint64) *choice {
	for i := range p.choices {
		if p.choices[i].group == group {
			return &p.choices[i]
		}
	}
	return nil
}

func (c *candidate) beats(other *candidate, prefer func(string) Traits, parameters string) bool {
	if c.traits != other.traits && prefer != nil {
		wanted := prefer(parameters)
		if lead := bits.OnesCount8(uint8(c.traits&wanted)) - bits.OnesCount8(uint8(other.traits&wanted)); lead != 0 {
			return lead > 0
		}
	}
	if c.behind != other.behind {
		return other.behind
	}
	return c.distance < other.distance
}

// picks reports whether c is to hear the query. Within one process, as in
// Zenoh, a complete queryable does not shield its neighbours.
func (p *plan) picks(c *candidate) bool {
	if c.group != 0 {
		return p.find(c.group).via == c
	}
	return p.ordinary && (p.nearest == nil || p.nearest.face == c.face)
}

// branch is the part of a plan that concerns one neighbour.
type branch struct {
	wanted, ordinary bool
	target           wire.Target
}

// branchFor works out what to ask of the neighbour behind these candidates.
func (p *plan) branchFor(run []candidate) (b branch) {
	f := run[0].face
	var members, unknown bool
	// One group of stock replicas, and nothing else that is complete, is what a
	// stock router's own choice gets right.
	stockOnly, group := true, uint64(0)
	for i := range run {
		c := &run[i]
		picked := p.picks(c)
		b.wanted, unknown = b.wanted || picked, unknown || c.unknown
		if c.group == 0 {
			b.ordinary = b.ordinary || picked
			stockOnly = stockOnly && !c.complete && !picked
			continue
		}
		stockOnly = stockOnly && c.stock && (!members || c.group == group)
		members, group = true, c.group
	}
	// A gateway may have groups that we do not know of.
	b.wanted = b.wanted || f.role == gateway
	// A stock router might hand the query to one member alone, which would stay
	// silent if it is not the chosen one, and hide the others either way.
	if !f.origin.Varve && (members && !stockOnly || unknown && len(p.choices) > 0) {
		b.target = wire.TargetAll
	}
	return b
}

// append encodes the plan for the branch to f.
func (p *plan) append(b []byte, f *face, ordinary bool) []byte {
	if b = append(b, 0); ordinary {
		b[len(b)-1] = 1
	}
	for i := range p.choices {
		ch := &p.choices[i]
		var id hlc.ID
		// A member that an earlier node chose, and we do not see, may be behind a gateway.
		if ch.via != nil && ch.via.face == f || ch.via == nil && f.role == gateway {
			id = ch.id
		}
		b = append(binary.LittleEndian.AppendUint64(b, ch.group), id[:]...)
	}
	return b
}
