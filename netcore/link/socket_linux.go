package link

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

func bindToDevice(fd uintptr, name string) error {
	if err := unix.BindToDevice(int(fd), name); err != nil {
		return fmt.Errorf("option iface=%s: %w", name, err)
	}
	return nil
}

func tcpIdle(fd uintptr) (time.Duration, bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	// Sandboxed kernels answer with counters that they do not keep.
	if err != nil || info.Bytes_acked == 0 {
		return 0, false
	}
	return time.Duration(info.Last_data_sent) * time.Millisecond, true
}
