//go:build unix

package link

import "syscall"

const ipv6TrafficClass = syscall.IPV6_TCLASS

func setSocketOption(fd uintptr, level, option, value int) error {
	return syscall.SetsockoptInt(int(fd), level, option, value)
}

func writeNow(fd uintptr, b []byte) int {
	n, _ := syscall.Write(int(fd), b)
	return max(n, 0)
}
