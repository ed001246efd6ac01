package link

import (
	"bytes"
	"encoding/binary"
	"net"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/must"
)

func appendControl(b []byte, level, kind int32, body ...byte) []byte {
	message := make([]byte, unix.CmsgSpace(len(body)))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&message[0]))
	header.Level, header.Type = level, kind
	header.SetLen(unix.CmsgLen(len(body)))
	copy(message[unix.CmsgLen(0):], body)
	return append(b, message...)
}

func TestTrainsArriveAsTheirDatagramsWithTheirClass(t *testing.T) {
	open := func() *offloadedSocket {
		e := must.Get(ParseEndpoint("quic/127.0.0.1:0#dscp=0x28"))
		conn := must.Get(bindUDP(t.Context(), e))
		t.Cleanup(func() { _ = conn.Close() })
		must.Do(conn.SetDeadline(time.Now().Add(time.Minute)))
		must.Do(must.Get(conn.SyscallConn()).Control(func(fd uintptr) { must.Do(setSocketOption(fd, unix.IPPROTO_IP, unix.IP_RECVTOS, 1)) }))
		return quicPackets(conn, e).(*offloadedSocket)
	}
	sender, receivers := open(), []*offloadedSocket{open(), open()}
	const step, congestionMark = 1400, 2
	var want [2][][]byte
	// Full trains wait for the next: one that is short, one for another node, or none.
	for _, train := range []struct{ to, length int }{{0, 14 * step}, {0, 2*step + 5}, {0, 14 * step}, {1, 7}, {1, 14 * step}} {
		var data []byte
		for left := train.length; left > 0; left -= step {
			datagram := bytes.Repeat([]byte{byte(len(want[train.to]))}, min(left, step))
			data, want[train.to] = append(data, datagram...), append(want[train.to], datagram)
		}
		control := appendControl(nil, unix.SOL_UDP, unix.UDP_SEGMENT, binary.NativeEndian.AppendUint16(nil, step)...)
		_, _, err := sender.WriteMsgUDP(data, appendControl(control, unix.IPPROTO_IP, unix.IP_TOS, congestionMark), receivers[train.to].LocalAddr().(*net.UDPAddr))
		must.Pass(t, err)
	}
	for to, datagrams := range want {
		for i, datagram := range datagrams {
			got := []ipv4.Message{{Buffers: [][]byte{make([]byte, 1452)}, OOB: make([]byte, controlSize)}}
			must.Get(receivers[to].ReadBatch(got, 0))
			class := controlValue(got[0].OOB[:got[0].NN], unix.IPPROTO_IP, unix.IP_TOS)
			if !bytes.Equal(got[0].Buffers[0][:got[0].N], datagram) || !bytes.Equal(class, []byte{0x28 | congestionMark}) || got[0].Addr.String() != sender.LocalAddr().String() {
				t.Fatalf("datagram %d for %d has %d bytes and class %x", i, to, got[0].N, class)
			}
		}
	}
}
