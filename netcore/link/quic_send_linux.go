package link

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quicTrain is the size of quic-go's buffer for one train. One with no room
	// for another datagram is mostly followed by the next at once.
	quicTrain = 20 << 10
	// longestTrain is within the kernel's 64 KiB less headers, and 64 datagrams.
	longestTrain    = 3 * quicTrain
	minQUICDatagram = 1200
	// couplingWait is the longest that a train waits for another.
	couplingWait = 200 * time.Microsecond
)

// coupler joins the trains of a burst, since the kernel's cost is mostly for
// each train and not for its length.
type coupler struct {
	conn *net.UDPConn

	mu      sync.Mutex
	held    []byte
	control []byte
	to      *net.UDPAddr
	timer   *time.Timer
}

// write may return before it has sent, and then reports no error.
func (c *coupler) write(train, control []byte, to *net.UDPAddr) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) > 0 && (to.AddrPort() != c.to.AddrPort() || !bytes.Equal(control, c.control)) {
		_ = c.flush() // QUIC sends again what is lost
	}
	full := false
	if length := controlValue(control, unix.SOL_UDP, unix.UDP_SEGMENT); len(length) == 2 {
		step := int(binary.NativeEndian.Uint16(length))
		full = step >= minQUICDatagram && len(train)+step > quicTrain && len(train)%step == 0
	}
	if len(c.held) == 0 {
		if !full {
			_, _, err := c.conn.WriteMsgUDP(train, control, to)
			return err
		}
		c.control, c.to = append(c.control[:0], control...), to
		if c.timer == nil {
			c.timer = time.AfterFunc(couplingWait, c.expire)
		}
		c.timer.Reset(couplingWait)
	}
	if c.held = append(c.held, train...); full && len(c.held)+quicTrain <= longestTrain {
		return nil
	}
	return c.flush()
}

func (c *coupler) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) > 0 {
		_ = c.flush() // QUIC sends again what is lost
	}
}

func (c *coupler) flush() error {
	c.timer.Stop()
	_, _, err := c.conn.WriteMsgUDP(c.held, c.control, c.to)
	c.held = c.held[:0]
	return err
}
