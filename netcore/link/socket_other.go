//go:build !linux

package link

import (
	"errors"
	"time"
)

func bindToDevice(uintptr, string) error { return errors.New("option iface works only on Linux") }

func tcpIdle(uintptr) (time.Duration, bool) { return 0, false }
