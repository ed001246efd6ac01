// Package client is the Go API for what varve adds to Zenoh: writes that are
// acknowledged once on disk, and reads that are checked to be whole.
//
//	session, err := netcore.Open(ctx, config)
//	...
//	c := client.New(session, 0)
//	ack, err := c.Put(ctx, "shop/door", []byte("open"), 2)
//	...
//	for reply, err := range c.Get(ctx, "shop/**?_complete=2") {
//		...
//	}
//
// Nothing that a responder without varve's extensions can say passes for an
// acknowledgement or a quorum.
package client

import (
	"cmp"
	"errors"
	"time"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
)

// DefaultTimeout is the timeout of a Client that was given none.
const DefaultTimeout = 10 * time.Second

// The kinds of error that a varve node reports, for errors.Is. An application's
// error reply is a *netcore.ReplyError instead.
var (
	// ErrInvalid: the request is malformed, and asking again will not help.
	ErrInvalid error = fault.Invalid
	// ErrDenied: access control or a read-only storage forbids it.
	ErrDenied error = fault.Denied
	// ErrTooLarge: a key or value is beyond a limit.
	ErrTooLarge error = fault.TooLarge
	// ErrUnavailable: too few replicas answered, or a volume is down.
	ErrUnavailable error = fault.Unavailable
	// ErrFull: there is no room on a disk.
	ErrFull error = fault.Full
)

// Client is safe for concurrent use. It holds nothing that needs closing.
type Client struct {
	session *netcore.Session
	timeout time.Duration
}

// New returns a client on session. The timeout bounds each write, and the
// silence between two replies of a read; zero means DefaultTimeout.
func New(session *netcore.Session, timeout time.Duration) *Client {
	return &Client{session: session, timeout: cmp.Or(timeout, DefaultTimeout)}
}

// ours turns an error reply of varve's back into the error that it stands for.
func ours(err error) error {
	if reply, ok := errors.AsType[*netcore.ReplyError](err); ok {
		return cmp.Or(fault.Parse(reply.Payload), err)
	}
	return err
}
