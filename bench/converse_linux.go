package main

import (
	"errors"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/rig"
)

// converse keeps one request open on each of n connections, and returns the CPU
// time that took. It gives step what has come in answer, at first nothing. Once
// step finds that whole, it names the next request, or nil to close.
//
// One thread does it all, with a read and a write for each request, so that the
// server has as much of the machine as a client can leave it.
func converse(t *trial, address string, n int, step func(i int, response []byte) (next []byte, whole bool)) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	spent := func() time.Duration {
		var now unix.Timespec
		t.check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
		return time.Duration(now.Nano())
	}
	start, to := spent(), netip.MustParseAddrPort(address)
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	t.check(err)
	defer unix.Close(poller)

	sockets, responses, open := make([]int, n), make([][]byte, n), n
	advance := func(i int) {
		if next, whole := step(i, responses[i]); next != nil {
			responses[i] = responses[i][:0]
			_, err := unix.Write(sockets[i], next) // a blocking socket takes all of it
			t.check(err)
		} else if whole {
			open--
		}
	}
	for i := range sockets {
		sockets[i], err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		t.check(err)
		defer unix.Close(sockets[i])
		t.check(unix.Connect(sockets[i], &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
		t.check(unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, sockets[i], &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(i)}))
		advance(i)
	}
	events, buffer := make([]unix.EpollEvent, n), make([]byte, 64<<10)
	for open > 0 {
		ready, err := unix.EpollWait(poller, events, int(rig.Patience.Milliseconds()))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if t.check(err); ready == 0 {
			t.failf("%d requests got no answer", open)
		}
		for _, event := range events[:ready] {
			i := int(event.Fd)
			got, err := unix.Read(sockets[i], buffer)
			if t.check(err); got == 0 {
				t.failf("the server closed a connection")
			}
			responses[i] = append(responses[i], buffer[:got]...)
			advance(i)
		}
	}
	return spent() - start
}
