package quorum

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// maxServing bounds the requests from other nodes that one storage works on.
// Another is refused, and its coordinator turns to the next replica.
const maxServing = 8192

// Host offers one storage to coordinators, this node's and all others.
type Host struct {
	c         *Coordinator
	storage   *storage.Storage
	id        hlc.ID
	queryable *netcore.Queryable
	serving   chan struct{}
}

// Host offers s until the result is closed.
func (c *Coordinator) Host(s *storage.Storage) (_ *Host, err error) {
	h := &Host{c: c, storage: s, id: s.Ledger().ReplicaID(), serving: make(chan struct{}, maxServing)}
	if h.queryable, err = c.session.Queryable(keyPrefix+h.id.String(), h.answer, netcore.WithComplete(true)); err != nil {
		return nil, err
	}
	c.changeHosts(func(hosts map[hlc.ID]*Host) { hosts[h.id] = h })
	s.Ignore(c.handing.Origin())
	return h, nil
}

// Close withdraws the offer. Requests under way end with the storage.
func (h *Host) Close() error {
	h.storage.Ignore(nil)
	h.c.changeHosts(func(hosts map[hlc.ID]*Host) {
		maps.DeleteFunc(hosts, func(_ hlc.ID, other *Host) bool { return other == h })
	})
	if err := h.queryable.Close(); !errors.Is(err, netcore.ErrClosed) {
		return err
	}
	return nil
}

func (h *Host) answer(borrowed *netcore.Query) {
	if keyexpr.IsWild(borrowed.Key) {
		return
	}
	select {
	case h.serving <- struct{}{}:
	default:
		refuse(borrowed, fault.Unavailable.Errorf("%d quorum requests are running already", maxServing))
		return
	}
	q := borrowed.Keep()
	go func() {
		defer func() { <-h.serving }()
		defer q.Finish()
		payload, err := h.serve(q.Context(), q.Payload, q.From, []uint64{q.From.Face})
		if err == nil {
			err = q.Reply(&netcore.Sample{Key: q.Key, Payload: payload})
		}
		refuse(q, err)
	}()
}

// serve runs an encoded request. It came from "from", or if that is nil from
// this node's coordinator. A read sees the samples received from faces.
func (h *Host) serve(ctx context.Context, encoded []byte, from *netcore.Origin, faces []uint64) ([]byte, error) {
	r, err := decodeRequest(encoded)
	if err != nil {
		return nil, err
	}
	w := newResponseWriter()
	if r.op == opStore || r.op == opRepair {
		err = h.store(ctx, r, from)
	} else {
		err = h.read(ctx, r, from, faces, w)
	}
	if err != nil {
		return nil, err
	}
	return w.encode(), nil
}

func (h *Host) store(ctx context.Context, r *request, from *netcore.Origin) error {
	if err := h.c.checkWrites(from, r.events); err != nil {
		return err
	}
	if r.op == opRepair {
		// What this replica has outlived is no longer missing from it.
		r.events = slices.DeleteFunc(r.events, func(e backends.Event) bool {
			return errors.Is(h.storage.Admit(&e), ledger.ErrBelowHorizon)
		})
	}
	return h.storage.WriteAdopted(ctx, r.events)
}

func (h *Host) read(ctx context.Context, r *request, from *netcore.Origin, faces []uint64, w *responseWriter) error {
	if r.mustCount && !h.c.view.Load().counts(h.id) {
		return errJoining
	}
	if err := h.c.checkReads(from, r); err != nil {
		return err
	}
	for _, face := range faces {
		if err := h.storage.CatchUp(ctx, face); err != nil {
			return err
		}
	}
	read := h.storage.Read
	if r.op == opProbe && !r.mustCount {
		read = h.storage.ReadPart
	}
	err := read(func(s *ledger.Snapshot) error {
		p := pager{ctx: ctx, closing: h.storage.Closing(), ledger: h.storage.Ledger(), snapshot: s, request: r, out: w}
		return p.fill(h.c.clock.Physical())
	})
	if err != nil || r.op == opProbe { // a probe that sees too much only raises a timestamp
		return err
	}
	synced := make(chan error, 1)
	h.storage.AfterSync(func(err error) { synced <- err })
	select {
	case err := <-synced:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
