package link

import "syscall"

const ipv6TrafficClass = 39 // IPV6_TCLASS in ws2ipdef.h

func setSocketOption(fd uintptr, level, option, value int) error {
	return syscall.SetsockoptInt(syscall.Handle(fd), level, option, value)
}

// writeNow leaves everything to Write: Go's sockets on Windows always wait.
func writeNow(uintptr, []byte) int { return 0 }
