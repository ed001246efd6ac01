package wire

// DeclareKind says what a Declare does. Each undeclaration is its declaration
// plus one.
type DeclareKind uint8

// The kinds.
const (
	DeclareKeyExpr DeclareKind = iota
	UndeclareKeyExpr
	DeclareSubscriber
	UndeclareSubscriber
	DeclareQueryable
	UndeclareQueryable
	DeclareToken
	UndeclareToken
	// DeclareFinal ends the answer to an interest.
	DeclareFinal DeclareKind = 0x1a
)

const (
	extQueryableInfo = extUint | 1
	extUndeclaredKey = extBytes | extMandatory | 0x0f
)

// Declare carries one declaration.
//
//	[I: z interest id], extensions, then a byte with the kind and:
//	  to declare:   z id, key, extensions
//	  to undeclare: z id, extensions
//	  final:        extensions
type Declare struct {
	// HasInterest says that this answers the interest InterestID.
	HasInterest bool
	InterestID  uint32
	QoS         QoS
	NodeID      uint16

	Kind DeclareKind
	// ID names the entity or, for a key expression, the 16-bit scope.
	ID uint32
	// Key is optional in an undeclaration: the zero Key means "go by ID".
	Key Key
	// Complete and Distance describe a queryable.
	Complete bool
	Distance uint16
}

func (m *Declare) append(b []byte) []byte {
	c := chain(len(b))
	b = append(b, idDeclare|flagIf(m.HasInterest, flag5))
	if m.HasInterest {
		b = AppendVarint(b, uint64(m.InterestID))
	}
	b = c.routing(b, m.QoS, m.NodeID)

	c = chain(len(b))
	b = append(b, byte(m.Kind))
	if m.Kind == DeclareFinal {
		return b
	}
	b = AppendVarint(b, uint64(m.ID))
	switch m.Kind {
	case DeclareKeyExpr:
		b[c] |= m.Key.flags() & flag5
		b = m.Key.append(b)
	case DeclareSubscriber, DeclareQueryable, DeclareToken:
		b[c] |= m.Key.flags()
		b = m.Key.append(b)
		if m.Kind == DeclareQueryable && (m.Complete || m.Distance != 0) {
			b = c.uint(b, extQueryableInfo, uint64(m.Distance)<<8|uint64(flagIf(m.Complete, 1)))
		}
	case UndeclareSubscriber, UndeclareQueryable, UndeclareToken:
		if m.Kind == UndeclareSubscriber && m.Key == (Key{}) {
			break // stock nodes leave the empty key out of this one only
		}
		// Here the key's flags move down to bits 0 and 1, and its suffix has no length.
		scope := uint64(m.Key.Scope)
		b = c.uint(b, extUndeclaredKey, uint64(1+varintLen(scope)+len(m.Key.Suffix)))
		b = append(AppendVarint(append(b, m.Key.flags()>>5), scope), m.Key.Suffix...)
	}
	return b
}

func (m *Declare) decode(r *reader, h byte) {
	*m = Declare{HasInterest: h&flag5 != 0}
	if m.HasInterest {
		m.InterestID = r.uint32()
	}
	m.QoS, m.NodeID = r.routing(h)

	h = r.byte()
	keyInExtension := false
	switch m.Kind = DeclareKind(h & idMask); m.Kind {
	case DeclareKeyExpr:
		m.ID = uint32(r.uint16())
		m.Key.decode(r, h&flag5)
	case UndeclareKeyExpr:
		m.ID = uint32(r.uint16())
	case DeclareSubscriber, DeclareQueryable, DeclareToken:
		m.ID = r.uint32()
		m.Key.decode(r, h)
	case UndeclareSubscriber, UndeclareQueryable, UndeclareToken:
		m.ID, keyInExtension = r.uint32(), true
	case DeclareFinal:
	default:
		r.fail("unknown declaration")
	}
	for e := extensions(h); r.next(&e); {
		switch {
		case e.id == extQueryableInfo && m.Kind == DeclareQueryable:
			m.Complete, m.Distance = e.value&1 != 0, uint16(e.value>>8)
		case e.id == extUndeclaredKey && keyInExtension:
			m.Key = r.undeclaredKey(e.body)
		default:
			r.skip(&e)
		}
	}
}

func (r *reader) undeclaredKey(body []byte) Key {
	inner := reader{b: body}
	flags := inner.byte() << 5
	k := Key{Scope: inner.uint16(), SenderScope: flags&flag6 != 0}
	if flags&flag5 != 0 {
		k.Suffix = inner.text(inner.rest(), MaxKey)
	}
	r.adopt(&inner)
	return k
}
