package link

import (
	"encoding/binary"
	"net"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	// trainsPerRead is how many trains one system call may return.
	trainsPerRead = 4
	// controlSize holds a datagram's class, its local address and its length.
	controlSize = 128
	ecnBits     = 0b11
)

// offloadedSocket receives trains of equal datagrams in one piece (UDP_GRO),
// which the kernel then handles once. quic-go sends such trains, but does not
// ask for them.
type offloadedSocket struct {
	*net.UDPConn
	batches *ipv4.PacketConn // serves IPv6 too
	trains  []ipv4.Message
	unread  []ipv4.Message
	// offset is how much of unread[0] was handed out, and step its datagrams' length.
	offset, step int
	out          coupler
	dscp         byte
}

// quicPackets returns the form of conn that costs QUIC least.
func quicPackets(conn *net.UDPConn, e Endpoint) net.PacketConn {
	if raw, err := conn.SyscallConn(); err == nil {
		// A kernel that refuses delivers trains of one.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1) })
	}
	dscp, _ := e.Options.Int("dscp", 0) // binding has checked it
	s := &offloadedSocket{dscp: byte(dscp &^ ecnBits), UDPConn: conn, out: coupler{conn: conn}, batches: ipv4.NewPacketConn(conn), trains: make([]ipv4.Message, trainsPerRead)}
	for i := range s.trains {
		s.trains[i] = ipv4.Message{Buffers: [][]byte{make([]byte, maxBatch)}, OOB: make([]byte, controlSize)}
	}
	return s
}

// ReadBatch is what quic-go calls, from one goroutine, for single datagrams.
func (s *offloadedSocket) ReadBatch(datagrams []ipv4.Message, flags int) (n int, err error) {
	if len(s.unread) == 0 {
		count, err := s.batches.ReadBatch(s.trains, flags)
		if err != nil {
			return 0, err
		}
		s.unread = s.trains[:count]
	}
	for ; n < len(datagrams) && len(s.unread) > 0; n++ {
		train, d := &s.unread[0], &datagrams[n]
		if s.offset == 0 {
			s.step = datagramLength(train)
		}
		end := min(s.offset+s.step, train.N)
		d.N, d.NN, d.Addr = copy(d.Buffers[0], train.Buffers[0][s.offset:end]), copy(d.OOB, train.OOB[:train.NN]), train.Addr
		if s.offset = end; end == train.N {
			s.unread, s.offset = s.unread[1:], 0
		}
	}
	return n, nil
}

func datagramLength(train *ipv4.Message) int {
	if length := controlValue(train.OOB[:train.NN], unix.SOL_UDP, unix.UDP_GRO); len(length) == 4 {
		return int(binary.NativeEndian.Uint32(length))
	}
	return train.N
}

// controlValue returns the body of one of a datagram's control messages, or nil.
func controlValue(control []byte, level, kind int32) []byte {
	for len(control) > 0 {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		if control = rest; header.Level == level && header.Type == kind {
			return body
		}
	}
	return nil
}

// WriteMsgUDP is what quic-go sends with.
func (s *offloadedSocket) WriteMsgUDP(train, control []byte, to *net.UDPAddr) (n, controlled int, err error) {
	// Its congestion mark would replace the whole class that the socket was given.
	if s.dscp != 0 {
		if class := controlValue(control, unix.IPPROTO_IP, unix.IP_TOS); len(class) == 1 {
			class[0] |= s.dscp
		} else if class := controlValue(control, unix.IPPROTO_IPV6, unix.IPV6_TCLASS); len(class) == 4 {
			binary.NativeEndian.PutUint32(class, binary.NativeEndian.Uint32(class)|uint32(s.dscp))
		}
	}
	return len(train), len(control), s.out.write(train, control, to)
}
