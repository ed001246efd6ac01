package routing

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Traits is a set of abilities of a group's member. Routing gives the bits no
// meaning of its own.
type Traits uint8

// member is one queryable of a group. A zero group means an ordinary queryable.
type member struct {
	group  uint64
	id     hlc.ID // of its node
	traits Traits
	// stock members cannot read a plan: they answer whatever reaches them.
	stock bool
	// behind members are the last choice.
	behind bool
}

// claim is a fact about the queryables on one key expression. A declaration
// has no room for it that stock routers would keep, so it travels as a token:
//
//	@varve/<kind>/<node id>/<group>/<traits>/<escaped key expression>
//
// The token takes the same way as the queryable, so both end up with the same
// place in every table.
type claim struct {
	kind   claimKind
	id     hlc.ID
	group  uint64
	traits Traits
	key    string
	place
}

type claimKind string

const (
	// memberClaim: the node has a member of the group.
	memberClaim claimKind = "member"
	// onlyClaim: the node's declaration stands for members and nothing else.
	onlyClaim claimKind = "only"
	// stockClaim: the node's declaration is a zenohd replica in the group.
	stockClaim claimKind = "stock"
	// behindClaim: the node's member is to answer only if no other can.
	behindClaim claimKind = "behind"
	// peerClaim: the router has the peer whose id stands in place of an expression.
	peerClaim claimKind = "peer"

	claimPrefix = "@varve/"
)

func (c *claim) token() string {
	return fmt.Sprintf("%s%s/%v/%x/%x/%s", claimPrefix, c.kind, c.id, c.group, c.traits, url.QueryEscape(c.key))
}

// parseClaim returns nil for any other token.
func parseClaim(token string) *claim {
	rest, ours := strings.CutPrefix(token, claimPrefix)
	if !ours {
		return nil
	}
	fields := strings.Split(rest, "/")
	kind := claimKind(fields[0])
	if len(fields) != 5 || !slices.Contains([]claimKind{memberClaim, onlyClaim, stockClaim, behindClaim, peerClaim}, kind) {
		return nil
	}
	id, idErr := hlc.ParseID(fields[1])
	group, groupErr := strconv.ParseUint(fields[2], 16, 64)
	traits, traitsErr := strconv.ParseUint(fields[3], 16, 8)
	key, keyErr := url.QueryUnescape(fields[4])
	if idErr != nil || groupErr != nil || traitsErr != nil || keyErr != nil || keyexpr.Validate(key) != nil {
		return nil
	}
	return &claim{kind: kind, id: id, group: group, traits: Traits(traits), key: key}
}

func (r *Router) addClaim(h *holder) {
	if h.resource.kind != Token {
		return
	}
	// What we vouch for ourselves is of use only to others.
	if c := parseClaim(h.resource.key); c != nil && (!h.isLocal() || c.kind == stockClaim || c.kind == behindClaim) {
		c.place, h.claim = h.place, c
		r.claims[c.key] = append(r.claims[c.key], c)
		r.claimsChanged(c, true)
	}
}

func (r *Router) removeClaim(h *holder) {
	if c := h.claim; c != nil {
		if r.claims[c.key] = slices.DeleteFunc(r.claims[c.key], func(other *claim) bool { return other == c }); len(r.claims[c.key]) == 0 {
			delete(r.claims, c.key)
		}
		r.claimsChanged(c, false)
	}
}

func (r *Router) claimsChanged(c *claim, made bool) {
	if c.kind == peerClaim {
		r.rivalChanged(c, made)
		return
	}
	r.generations[Queryable].Add(1)
	if res, declared := r.tables[Queryable].Get(c.key); declared {
		r.vouchFor(res)
	}
}

// appendQueryables appends c once for each member that h stands for, and once
// more if it may also stand for an ordinary queryable.
func (r *Router) appendQueryables(list []candidate, c candidate, h *holder) []candidate {
	if e := h.entity; e != nil {
		c.member = member{group: e.Group, id: r.cfg.ID, traits: e.Traits, behind: r.isBehind(h, r.cfg.ID, e.Group)}
		return append(list, c)
	}
	start, exclusive := len(list), false
	for _, claim := range r.claims[h.resource.key] {
		switch own := claim.id == h.id(); {
		case claim.kind == onlyClaim:
			exclusive = exclusive || own && claim.place == h.place
		case claim.kind == memberClaim && claim.place == h.place, claim.kind == stockClaim && own:
			list = append(list, c)
			list[len(list)-1].member = member{claim.group, claim.id, claim.traits, claim.kind == stockClaim, r.isBehind(h, claim.id, claim.group)}
			exclusive = exclusive || claim.kind == stockClaim
		}
	}
	if len(list) > start {
		if exclusive {
			return list
		}
		c.complete = false // the flag may be the member's, which must shield nobody
	}
	return append(list, c)
}

func (r *Router) isBehind(h *holder, id hlc.ID, group uint64) bool {
	return slices.ContainsFunc(r.claims[h.resource.key], func(c *claim) bool { return c.kind == behindClaim && c.id == id && c.group == group })
}

// vouchFor holds an onlyClaim while all the queryables that our own
// declaration of res stands for are members. Without one, other nodes send us
// every query in case an application is listening.
func (r *Router) vouchFor(res *resource) {
	if res.kind != Queryable {
		return
	}
	switch only := r.holdsOnlyMembers(res); {
	case only && res.vouch == nil:
		res.vouch = r.holdToken((&claim{kind: onlyClaim, id: r.cfg.ID, key: res.key}).token())
	case !only && res.vouch != nil:
		h := res.vouch
		res.vouch = nil
		r.removeHolder(h)
	}
}

func (r *Router) holdsOnlyMembers(res *resource) (only bool) {
	for _, h := range res.holders {
		if !h.visibleTo(nil) || h.face.role == gateway || h.face.role == fellowPeer {
			continue
		}
		for _, c := range r.appendQueryables(nil, candidate{}, h) {
			// Others could not tell where an attached stock member is.
			if c.group == 0 || c.stock {
				return false
			}
		}
		only = true
	}
	return only
}

// holdToken declares a token of routing's own. Claims only spare work, so one
// that does not fit a limit is left out.
func (r *Router) holdToken(key string) *holder {
	h := &holder{place: place{face: r.own}}
	if keyexpr.Validate(key) != nil || r.addHolder(h, Token, key, false) != nil {
		return nil
	}
	return h
}

// MarkStockMember says whether the zenohd with this id has a member of a group
// on a key expression. Every varve node in the network learns of it.
func (r *Router) MarkStockMember(id hlc.ID, keyExpr string, group uint64, isMember bool) {
	r.mark(&claim{kind: stockClaim, id: id, group: group, key: keyExpr}, isMember)
}

// MarkBehind says whether this node's member of a group is the last choice.
func (r *Router) MarkBehind(keyExpr string, group uint64, behind bool) {
	r.mark(&claim{kind: behindClaim, id: r.cfg.ID, group: group, key: keyExpr}, behind)
}

func (r *Router) mark(c *claim, holds bool) {
	token := c.token()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch h := r.marks[token]; {
	case holds && h == nil:
		r.marks[token] = r.holdToken(token)
	case !holds && h != nil:
		delete(r.marks, token)
		r.removeHolder(h)
	}
}
