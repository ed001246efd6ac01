package routing

import (
	"errors"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// push routes a sample. Local subscribers come first, so that whoever hears of
// a sample from this node and then asks its storage finds it there.
func (r *Router) push(from *face, m *wire.Push, to Locality, flusher *transport.Flusher) error {
	s := r.scratches.Get().(*scratch)
	err := r.pushWith(s, from, m, to, flusher)
	r.scratches.Put(s)
	return err
}

func (r *Router) pushWith(s *scratch, from *face, m *wire.Push, to Locality, flusher *transport.Flusher) error {
	r.counters.samples.Add(1)
	kind := messageOf(&m.Sample)
	key, rt, err := r.lookUp(s, routeID{from, m.NodeID, kind, to}, m.Key)
	if err != nil || len(rt.candidates) == 0 {
		return err
	}
	if err := from.shape(filter.Ingress, kind, key, m.Sample.Payload, m.Sample.Attachment, &m.QoS); err != nil {
		return err
	}
	qos := m.QoS
	bare := m.Sample.Unknown
	if r.cfg.Timestamping {
		if err := r.stamp(s, from, key, &m.Sample); err != nil {
			return err
		}
	}
	marked := m.Sample.Unknown
	if len(bare) == 1 && bare.Flag(extSettled) || !originalOf(bare).IsZero() {
		bare = nil
	}
	for i := range rt.candidates {
		c := &rt.candidates[i]
		m.Key, m.QoS = wireKey(key, c.scope), qos
		if c.end().shape(filter.Egress, kind, key, m.Sample.Payload, m.Sample.Attachment, &m.QoS) != nil {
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
			m.Sample.Unknown = bare // no other stamping node lies that way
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
