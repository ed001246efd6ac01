package routing

import (
	"errors"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// push routes a sample. Local subscribers come first, so that whoever hears of
// a sample from this node and then asks its storage finds it there.
func (r *Router) push(s *scratch, from *face, m *wire.Push, to Locality, flusher *transport.Flusher) error {
	s.samples++
	kind := messageOf(&m.Sample)
	key, rt, err := r.lookUp(s, routeID{from, m.NodeID, kind, to}, m.Key)
	if err != nil || len(rt.candidates) == 0 {
		return err
	}
	if from.origin.shaper != nil {
		if err := from.shape(filter.Ingress, kind, key, m.Sample.Payload, m.Sample.Attachment, &m.QoS); err != nil {
			return err
		}
	}
	// A stock client or peer leads to no other node that stamps, so it is spared our marks.
	bare, marked := m.Sample.Unknown, m.Sample.Unknown
	if r.cfg.Timestamping {
		if marked, err = r.stamp(s, from, key, &m.Sample); err != nil {
			return err
		}
	}
	if len(bare) > 0 && (len(bare) == 1 && bare.Flag(extSettled) || !originalOf(bare).IsZero()) {
		bare = nil
	}
	qos := m.QoS
	for i := range rt.candidates {
		c := &rt.candidates[i]
		m.Key, m.QoS = wireKey(key, c.scope), qos
		if end := c.end(); end.origin.shaper != nil && end.shape(filter.Egress, kind, key, m.Sample.Payload, m.Sample.Attachment, &m.QoS) != nil {
			continue
		}
		if c.local != nil {
			if !c.local.removed.Load() {
				c.local.entity.OnSample(*m, from.origin)
			}
			continue
		}
		m.NodeID, m.Sample.Unknown = rt.nodeID(c.face), marked
		if !c.face.origin.Varve && (c.face.role == client || c.face.role == attachedPeer) {
			m.Sample.Unknown = bare
		}
		// A subscriber that has just gone is no loss, but a gateway is.
		if failed := c.face.link.Send(m, flusher); failed != nil && (c.face.role == gateway || !errors.Is(failed, transport.ErrClosed)) {
			r.counters.droppedSamples.Add(1)
			err = failed
		}
	}
	return err
}

// lookUp resolves the key of a message and finds its route.
func (r *Router) lookUp(s *scratch, id routeID, k wire.Key) (key string, rt *route, err error) {
	if key, err = id.from.resolve(k, &s.key); err == nil {
		rt = r.route(s, id, key)
		err = rt.err
	}
	switch {
	case err == nil:
	case errors.Is(err, filter.ErrDenied):
		r.counters.filtered.Add(1)
	case id.from.role != session:
		r.refuse(id.from, err)
	}
	return key, rt, err
}
