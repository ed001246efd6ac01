package wire

import (
	"strings"

	"github.com/varve-io/varve/hlc"
)

// OAMLinkState is the id of the OAM whose body is a list of link states.
const OAMLinkState = 1

// MaxLocator is the length in bytes of the longest locator.
const MaxLocator = 255

// Limits on the lists that decoding allocates for.
const (
	maxLinkStates = 1 << 16 // node ids have 16 bits
	maxLocators   = 1 << 10
)

// OAM carries a message for the network's own upkeep.
//
//	z id, extensions, a body typed like an extension's
type OAM struct {
	ID  uint16
	QoS QoS
	// Body is nil unless the body is of the bytes type.
	Body []byte
}

func (m *OAM) appendHead(b []byte) []byte {
	c := chain(len(b))
	b = c.qos(AppendVarint(append(b, idOAM|flagIf(m.Body != nil, extBytes)), uint64(m.ID)), m.QoS)
	if m.Body != nil {
		b = AppendVarint(b, uint64(len(m.Body)))
	}
	return b
}

func (m *OAM) decode(r *reader, h byte) {
	m.ID = r.uint16()
	m.QoS, _ = r.routing(h)
	_, m.Body = r.typed(h)
}

const (
	stateHasID       = 0x01
	stateHasMode     = 0x02
	stateHasLocators = 0x04
	stateHasWeights  = 0x08
	stateIsGateway   = 0x10
)

// LinkState describes one node and its links, in the sender's numbering.
//
//	z options, z node, z sequence, [bytes id], [u8 mode], [locators],
//	z count, count × z link, [count × z weight]
type LinkState struct {
	Node     uint64
	Sequence uint64
	// ID and Mode are zero, and Locators nil, if they are left out.
	ID       hlc.ID
	Mode     Mode
	Locators []string
	Links    []uint64
	// Weights is nil, or has one weight for each link; zero is "not set".
	Weights []uint16
	Gateway bool
}

// AppendLinkStates appends the body of an OAMLinkState message.
func AppendLinkStates(b []byte, states []LinkState) []byte {
	b = AppendVarint(b, uint64(len(states)))
	for i := range states {
		b = states[i].append(b)
	}
	return b
}

// DecodeLinkStates reads the body of an OAMLinkState message. The result
// shares no memory with it.
func DecodeLinkStates(body []byte) ([]LinkState, error) {
	const smallest = 4
	r := reader{b: body}
	n := r.count(smallest)
	if n > maxLinkStates {
		return nil, malformed("link state", "too many nodes")
	}
	states := make([]LinkState, n)
	for i := range states {
		states[i].decode(&r)
	}
	if _, err := r.finish("link state"); err != nil {
		return nil, err
	}
	return states, nil
}

func (s *LinkState) append(b []byte) []byte {
	b = append(b, flagIf(!s.ID.IsZero(), stateHasID)|flagIf(s.Mode != 0, stateHasMode)|
		flagIf(s.Locators != nil, stateHasLocators)|flagIf(s.Weights != nil, stateHasWeights)|
		flagIf(s.Gateway, stateIsGateway))
	b = AppendVarint(AppendVarint(b, s.Node), s.Sequence)
	if !s.ID.IsZero() {
		b = appendID(b, &s.ID)
	}
	if s.Mode != 0 {
		b = append(b, byte(s.Mode))
	}
	if s.Locators != nil {
		b = appendLocators(b, s.Locators)
	}
	b = AppendVarint(b, uint64(len(s.Links)))
	for _, link := range s.Links {
		b = AppendVarint(b, link)
	}
	for _, weight := range s.Weights {
		b = AppendVarint(b, uint64(weight))
	}
	return b
}

func (s *LinkState) decode(r *reader) {
	options := r.varint()
	s.Node, s.Sequence, s.Gateway = r.varint(), r.varint(), options&stateIsGateway != 0
	if options&stateHasID != 0 {
		s.ID = r.id(r.bytes())
	}
	if options&stateHasMode != 0 {
		if s.Mode = Mode(r.byte()); s.Mode != Router && s.Mode != Peer && s.Mode != Client {
			r.fail("unknown role")
		}
	}
	if options&stateHasLocators != 0 {
		s.Locators = r.locators()
	}
	n := r.count(1)
	if n > maxLinkStates {
		r.fail("too many links")
		return
	}
	s.Links = make([]uint64, n)
	for i := range s.Links {
		s.Links[i] = r.varint()
	}
	if options&stateHasWeights != 0 {
		s.Weights = make([]uint16, n)
		for i := range s.Weights {
			s.Weights[i] = r.uint16()
		}
	}
}

func appendLocators(b []byte, locators []string) []byte {
	b = AppendVarint(b, uint64(len(locators)))
	for _, locator := range locators {
		b = AppendBytes(b, locator)
	}
	return b
}

// locators returns copies, in a slice that is never nil.
func (r *reader) locators() []string {
	n := r.count(1)
	if n > maxLocators {
		r.fail("too many locators")
		n = 0
	}
	locators := make([]string, n)
	for i := range locators {
		locators[i] = strings.Clone(r.text(r.bytes(), MaxLocator))
	}
	return locators
}
