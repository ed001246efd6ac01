package wire

// InterestOptions says which declarations an Interest is about.
type InterestOptions uint8

// The options.
const (
	WantKeyExprs    InterestOptions = 0x01
	WantSubscribers InterestOptions = 0x02
	WantQueryables  InterestOptions = 0x04
	WantTokens      InterestOptions = 0x08
	// Restricted limits the interest to its Key.
	Restricted InterestOptions = 0x10
	// Aggregate lets one declaration on the interest's key stand for all matches.
	Aggregate InterestOptions = 0x80

	keyFlags = flag5 | flag6
)

// Interest asks for declarations. With neither Current nor Future it cancels
// the interest that has its ID.
//
//	z id, [current or future: u8 options, [restricted: key]], extensions
type Interest struct {
	ID      uint32
	Current bool
	Future  bool
	Options InterestOptions
	Key     Key
	QoS     QoS
	NodeID  uint16
}

func (m *Interest) append(b []byte) []byte {
	c := chain(len(b))
	b = AppendVarint(append(b, idInterest|flagIf(m.Current, flag5)|flagIf(m.Future, flag6)), uint64(m.ID))
	switch {
	case !m.Current && !m.Future:
	case m.Options&Restricted != 0:
		b = m.Key.append(append(b, byte(m.Options&^keyFlags)|m.Key.flags()))
	default:
		b = append(b, byte(m.Options&^keyFlags))
	}
	return c.routing(b, m.QoS, m.NodeID)
}

func (m *Interest) decode(r *reader, h byte) {
	*m = Interest{ID: r.uint32(), Current: h&flag5 != 0, Future: h&flag6 != 0}
	if m.Current || m.Future {
		options := r.byte()
		if m.Options = InterestOptions(options &^ keyFlags); m.Options&Restricted != 0 {
			m.Key.decode(r, options)
		}
	}
	m.QoS, m.NodeID = r.routing(h)
}
