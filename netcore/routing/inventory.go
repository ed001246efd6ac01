package routing

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/netcore/wire"
)

// When a tree changes, a new child is sent all that the source has declared, but
// nothing of what it has withdrawn. A withdrawal that went down a dying link
// would leave a subscriber, queryable or token there for ever. So a varve child
// is also sent an inventory, and drops what is not in it:
//
//	z the source's number, then a u64 hash of each declaration
const oamInventory = 0x7664

// inventoryDelay lets this router catch up itself before it says what is missing.
const inventoryDelay = 3 * time.Second

func (res *resource) hash() uint64 { return sipHash13(append([]byte{byte(res.kind)}, res.key...)) }

// declaredBy yields what a router has declared at one stage.
func (r *Router) declaredBy(source *node, s stage) iter.Seq2[*resource, quality] {
	return func(yield func(*resource, quality) bool) {
		if source == r.routers.self {
			for res := range r.matchingAt(s, "") {
				if res.shared.announced && !yield(res, res.shared.quality) {
					return
				}
			}
		}
		for res, h := range source.declared {
			if res.stage == s && !yield(res, h.quality) {
				return
			}
		}
	}
}

// catchUp brings a new child in source's tree up to date.
func (r *Router) catchUp(child *face, source *node) {
	for _, s := range announceOrder {
		for res, q := range r.declaredBy(source, s) {
			child.tellRouter(source, res, q, true)
		}
	}
	if child.origin.Varve {
		time.AfterFunc(inventoryDelay, func() { r.sendInventory(child, source) })
	}
}

func (r *Router) sendInventory(child *face, source *node) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.routers.byID[source.id] != source || !slices.Contains(source.children, child) {
		return
	}
	body := wire.AppendVarint(nil, uint64(source.number))
	for _, s := range announceOrder {
		for res := range r.declaredBy(source, s) {
			body = binary.LittleEndian.AppendUint64(body, res.hash())
		}
	}
	child.control(&wire.OAM{ID: oamInventory, QoS: wire.ControlQoS, Body: body})
}

func (r *Router) takeInventory(from *face, body []byte) error {
	number, hashes, err := wire.Varint(body)
	if err != nil || len(hashes)%8 != 0 || from.role != fellowRouter {
		return fmt.Errorf("%w: an inventory", wire.ErrMalformed)
	}
	listed := make(map[uint64]bool, len(hashes)/8)
	for hash := range slices.Chunk(hashes, 8) {
		listed[binary.LittleEndian.Uint64(hash)] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	source := r.routers.source(from, uint16(number))
	if source == nil {
		return nil
	}
	for res, h := range source.declared {
		if !listed[res.hash()] {
			delete(source.declared, res)
			r.removeHolder(h)
			source.tellChildren(from, res, quality{}, false)
		}
	}
	return nil
}
