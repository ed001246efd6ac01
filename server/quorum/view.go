package quorum

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/replica"
)

// view is the storages that can be reached at one moment. It is immutable.
type view struct {
	groups    map[groupID]*group
	byKeyExpr keyexpr.Tree[[]*group]
	members   map[hlc.ID]*member
	changed   chan struct{} // closed once there is a newer view
}

// groupID is the fingerprint of replicated storages. Storages without
// replication form a group too, if they have the same key expression.
type groupID uint64

// group is the storages among which a quorum is counted.
type group struct {
	id      groupID
	keyExpr string
	// size includes the members that are known but cannot be reached.
	size    int
	members []*member
}

// member is one replica, however many paths lead to it.
type member struct {
	replica.Member
	*path
	host *Host // nil if it is on another node
}

// counts reports whether a replica may be part of a quorum.
func (v *view) counts(id hlc.ID) bool { return v.members[id] != nil && v.members[id].Counts }

// matching returns the groups that hold some of key, in a fixed order.
func (v *view) matching(key string) (found []*group) {
	v.byKeyExpr.Intersecting(key, func(_ string, groups []*group) bool {
		found = append(found, groups...)
		return true
	})
	slices.SortFunc(found, func(a, b *group) int { return cmp.Compare(a.id, b.id) })
	return found
}

func (v *view) add(listed *replica.Group, m *member) {
	id := groupID(listed.Fingerprint)
	if !listed.Replicated {
		id = groupID(xxh3.HashString(listed.KeyExpr))
	}
	g := v.groups[id]
	if g == nil {
		g = &group{id: id, keyExpr: listed.KeyExpr}
		v.groups[id] = g
		others, _ := v.byKeyExpr.Get(g.keyExpr)
		v.byKeyExpr.Set(g.keyExpr, append(others, g))
	}
	v.members[m.Replica], g.members = m, append(g.members, m)
	g.size = max(g.size, listed.Size, len(g.members))
}

// changeHosts edits the set of this node's storages. With nil it only takes up
// a change in the directory.
func (c *Coordinator) changeHosts(edit func(map[hlc.ID]*Host)) (directoryChanged <-chan struct{}) {
	c.viewing.Lock()
	defer c.viewing.Unlock()
	if edit != nil {
		edit(c.hosts)
	}
	listed, directoryChanged := c.directory.Groups()
	listed = slices.Clone(listed)
	// The directory learns of this node's storages a moment after they open.
	for _, h := range c.hosts {
		listed = append(listed, h.listing())
	}

	old := c.view.Load()
	v := &view{groups: map[groupID]*group{}, members: map[hlc.ID]*member{}, changed: make(chan struct{})}
	for i := range listed {
		for _, entry := range listed[i].Members {
			m := &member{Member: entry, host: c.hosts[entry.Replica]}
			if v.members[m.Replica] != nil || m.Node == c.session.ID() && m.host == nil {
				continue
			}
			if before := old.members[m.Replica]; before != nil {
				m.path = before.path
			} else {
				m.path = &path{key: keyPrefix + m.Replica.String()}
			}
			v.add(&listed[i], m)
		}
	}
	c.view.Store(v)
	close(old.changed)
	return directoryChanged
}

func (h *Host) listing() replica.Group {
	config := h.storage.Config()
	replicated := config.Replication != nil
	return replica.Group{
		Fingerprint: h.storage.Group(), KeyExpr: config.KeyExpr, Replicated: replicated,
		Members: []replica.Member{{
			Replica: h.id, Node: h.c.session.ID(), Storage: config.Name,
			Counts: !replicated && h.storage.Withheld() == nil, Complete: config.Complete, History: config.History, ReadOnly: config.ReadOnly,
		}},
	}
}

// share is what one group must contribute to a read or write.
type share struct {
	group   groupID
	keyExpr string
	need    int
	demands demands
}

// demands say which members may contribute.
type demands uint8

const (
	counting demands = 1 << iota
	complete
	keepsHistory
	writable
	local
)

func (m *member) meets(d demands) bool {
	return (d&counting == 0 || m.Counts) && (d&complete == 0 || m.Complete) && (d&keepsHistory == 0 || m.History) &&
		(d&writable == 0 || !m.ReadOnly) && (d&local == 0 || m.host != nil)
}

// count returns how many members meet d.
func (g *group) count(d demands) (n int) {
	for _, m := range g.members {
		if m.meets(d) {
			n++
		}
	}
	return n
}

// laneOf names the lane for requests that have these shares, which can
// therefore travel together.
func laneOf(shares ...share) uint64 {
	b := make([]byte, 0, 64)
	for _, s := range shares {
		b = binary.AppendUvarint(append(binary.LittleEndian.AppendUint64(b, uint64(s.group)), byte(s.demands)), uint64(s.need))
	}
	return xxh3.Hash(b)
}
