package wire

import "fmt"

// Mode is a node's role. The values are bits, so a Mode also serves as a set.
type Mode uint8

// The roles.
const (
	Router Mode = 1 << iota
	Peer
	Client

	anyMode = Router | Peer | Client
)

// String returns the role's lower-case name.
func (m Mode) String() string {
	switch m {
	case Router:
		return "router"
	case Peer:
		return "peer"
	case Client:
		return "client"
	}
	return fmt.Sprintf("modes(%d)", uint8(m))
}

// index returns the two-bit form that INIT, JOIN and HELLO use.
func (m Mode) index() byte { return byte(m >> 1) }

func (r *reader) mode(bits byte) Mode {
	if bits&3 == 3 {
		r.fail("unknown role")
	}
	return 1 << (bits & 3)
}
