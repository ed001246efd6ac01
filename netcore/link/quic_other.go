//go:build !linux

package link

import "net"

func quicPackets(conn *net.UDPConn, _ Endpoint) net.PacketConn { return conn }
