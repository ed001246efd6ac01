package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// patchLevel is the newest revision of the protocol that we speak. Level 1
// marks the first fragment of each message.
const patchLevel = 1

const cookieSize = 16

// terms are what a handshake settled for one link.
type terms struct {
	batchSize  int
	resolution wire.Resolution
	// lease is the other side's.
	lease    time.Duration
	affinity affinity
	// initialSN is the number of its first frame in each class.
	initialSN uint32
	// multilinkKey is the key that the peer proved, or empty without multilink.
	multilinkKey string

	qos, markers, compression, lowLatency bool
}

// matches reports whether two links can share a session.
func (t *terms) matches(other *terms) bool {
	return t.resolution == other.resolution && t.qos == other.qos && t.lowLatency == other.lowLatency
}

// handshake is the exchange of INIT and OPEN on a new link.
type handshake struct {
	manager *Manager
	link    link.Link
	input   *input
	peer    Peer
	terms   terms
}

// offer returns this node's own side of an INIT.
func (h *handshake) offer(own affinity) wire.Init {
	m := h.manager
	init := wire.Init{
		Version: wire.Version, ID: m.identity.ID, Mode: m.identity.Mode, Region: m.identity.Region,
		Resolution: m.config.Resolution, BatchSize: uint16(min(m.config.BatchSize, h.link.Info().MTU)),
		QoS: m.config.QoS, Compression: m.config.Compression, LowLatency: m.config.LowLatency,
		Patch: patchLevel, Varve: true,
	}
	if init.QoS {
		init.QoSLink = own.encode()
	}
	return init
}

// settle reduces ours to what theirs also asks for, and keeps the outcome.
func (h *handshake) settle(ours, theirs *wire.Init) error {
	switch {
	case theirs.Version != wire.Version:
		return refuse(wire.CloseInvalid, "it speaks protocol version %d, not Zenoh 1.x's %d", theirs.Version, wire.Version)
	case theirs.ID == ours.ID && theirs.Ack:
		// The listener lets it get this far, since only the dialer can stop trying.
		return refusal{wire.CloseToSelf, ErrSelf}
	case theirs.BatchSize < minBatchSize:
		return refuse(wire.CloseInvalid, "its batch size of %d is below %d", theirs.BatchSize, minBatchSize)
	}
	dialer, listener := theirs.QoSLink, ours.QoSLink
	if theirs.Ack {
		dialer, listener = listener, dialer
	}
	ours.QoS, ours.QoSLink = ours.QoS && theirs.QoS, 0
	if ours.QoS {
		var err error
		if h.terms.affinity, err = decodeAffinity(dialer).settle(decodeAffinity(listener)); err != nil {
			return refusal{wire.CloseGeneric, err}
		}
		ours.QoSLink = h.terms.affinity.encode()
	}
	ours.Resolution, ours.BatchSize = ours.Resolution.Min(theirs.Resolution), min(ours.BatchSize, theirs.BatchSize)
	ours.Patch, ours.Varve = min(ours.Patch, theirs.Patch), theirs.Varve
	ours.LowLatency = ours.LowLatency && theirs.LowLatency
	ours.Compression = ours.Compression && theirs.Compression

	t := &h.terms
	t.batchSize, t.resolution, t.qos, t.markers = int(ours.BatchSize), ours.Resolution, ours.QoS, ours.Patch >= 1
	t.lowLatency, t.compression = ours.LowLatency, ours.Compression && !ours.LowLatency
	h.peer = Peer{
		ID: theirs.ID, Mode: theirs.Mode, Region: strings.Clone(theirs.Region),
		Initiator: theirs.Ack, QoS: ours.QoS, Varve: theirs.Varve,
	}
	return nil
}

func (h *handshake) ownOpen() wire.Open {
	m := h.manager
	return wire.Open{Ack: !h.peer.Initiator, Lease: m.config.Lease, InitialSN: m.initialSN(h.peer.ID, h.terms.resolution)}
}

func (h *handshake) receiveInit(init *wire.Init, ack bool) error {
	if err := h.receive(init); err != nil {
		return err
	}
	if init.Ack != ack {
		return refuse(wire.CloseInvalid, "it sent the wrong kind of INIT")
	}
	return nil
}

func (h *handshake) receiveOpen(open *wire.Open) error {
	if err := h.receive(open); err != nil {
		return err
	}
	if open.Ack != h.peer.Initiator {
		return refuse(wire.CloseInvalid, "it sent the wrong kind of OPEN")
	}
	h.terms.lease, h.terms.initialSN, h.peer.Bound = open.Lease, open.InitialSN, open.RemoteBound
	return nil
}

// dial runs the dialer's side. If this node already has a transport with the
// peer that takes no more links, it stops early and returns that.
func (h *handshake) dial(ctx context.Context, own affinity) (c *conn, first bool, existing *Transport, err error) {
	syn, ack := h.offer(own), wire.Init{}
	proofs := h.manager.newCredentials()
	proofs.offer(&syn)
	if err := h.send(&syn); err != nil {
		return nil, false, nil, err
	}
	if err := h.receiveInit(&ack, true); err != nil {
		return nil, false, nil, err
	}
	if ack.Resolution.Min(syn.Resolution) != ack.Resolution {
		return nil, false, nil, refuse(wire.CloseInvalid, "it raised the resolution above the offer")
	}
	if err := h.settle(&syn, &ack); err != nil {
		return nil, false, nil, err
	}
	if existing = h.manager.beginOpening(h.peer.ID); existing != nil {
		return nil, false, existing, refuse(wire.CloseMaxLinks, "already connected")
	}
	defer h.manager.endOpening(h.peer.ID)

	open, confirmation := h.ownOpen(), wire.Open{}
	open.Cookie = ack.Cookie
	if err := proofs.answer(&ack, &open); err != nil {
		return nil, false, nil, unauthenticated(err)
	}
	if err := h.send(&open); err != nil {
		return nil, false, nil, err
	}
	if err := h.receiveOpen(&confirmation); err != nil {
		return nil, false, nil, err
	}
	if err := proofs.confirm(&confirmation); err != nil {
		return nil, false, nil, unauthenticated(err)
	}
	h.terms.multilinkKey = proofs.multilinkKey()
	c, first, err = h.manager.enroll(ctx, h)
	return c, first, nil, err
}

// accept runs the listener's side.
func (h *handshake) accept(ctx context.Context, own affinity) (c *conn, first bool, err error) {
	syn, ack := wire.Init{}, h.offer(own)
	if err := h.receiveInit(&syn, false); err != nil {
		return nil, false, err
	}
	if err := h.settle(&ack, &syn); err != nil {
		return nil, false, err
	}
	// Getting the cookie back shows that a datagram's source address was true.
	ack.Ack, ack.Cookie = true, randomBytes(cookieSize)
	proofs := h.manager.newCredentials()
	if err := proofs.challenge(&syn, &ack); err != nil {
		return nil, false, unauthenticated(err)
	}
	if err := h.send(&ack); err != nil {
		return nil, false, err
	}

	var open wire.Open
	if err := h.receiveOpen(&open); err != nil {
		return nil, false, err
	}
	if !bytes.Equal(open.Cookie, ack.Cookie) || h.peer.ID == ack.ID {
		return nil, false, refuse(wire.CloseInvalid, "it returned the wrong cookie, or has this node's id")
	}
	confirmation := h.ownOpen()
	if h.peer.User, err = proofs.verify(&open, &confirmation); err != nil {
		return nil, false, unauthenticated(err)
	}
	h.terms.multilinkKey = proofs.multilinkKey()
	if c, first, err = h.manager.enroll(ctx, h); err != nil {
		return nil, false, err
	}
	if err := h.send(&confirmation); err != nil {
		c.abort(err)
	}
	return c, first, nil
}

func unauthenticated(err error) error {
	return refuse(wire.CloseGeneric, "authentication failed: %w", err)
}

// send writes a message alone in its batch.
func (h *handshake) send(m interface{ Append([]byte) []byte }) error {
	b := m.Append(shortPrefix.reserve(nil))
	if shortPrefix.fill(b); !h.input.streamed {
		b = b[shortPrefix:]
	}
	_, err := h.link.Write(b)
	return err
}

// receive reads a message, which is valid until the next.
func (h *handshake) receive(m interface{ Decode([]byte) ([]byte, error) }) error {
	batch, err := h.input.next()
	if errors.Is(err, io.EOF) {
		return errHungUp
	} else if err != nil {
		return err
	}
	var farewell closeReceived
	if _, err := farewell.Decode(batch); err == nil {
		if farewell.Reason == wire.CloseGeneric {
			return fmt.Errorf("%w (check that both sides have matching credentials)", farewell)
		}
		return farewell
	}
	if _, err := m.Decode(batch); err != nil {
		return refusal{wire.CloseInvalid, err}
	}
	return nil
}

// fail tells the other side why, if that is ours to say, and closes the link.
func (h *handshake) fail(err error) {
	if r, ok := errors.AsType[refusal](err); ok {
		_ = h.send(&wire.Close{Reason: r.reason})
	}
	_ = h.link.Close()
}
