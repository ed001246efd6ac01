package link

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
)

// A dialer picks a number, makes the pipe "<path>_downlink<number>", and writes
// an invitation with that number to the listener's "<path>_uplink". The listener
// makes "<path>_uplink<number>". Each side then repeats the invitation to the other.
type invitation [8]byte

var invitationMagic = []byte{0xde, 0xad, 0xbe, 0xef}

func (i invitation) path(e Endpoint, direction string) string {
	return fmt.Sprint(e.Address, direction, binary.NativeEndian.Uint32(i[len(invitationMagic):]))
}

func pipeMode(e Endpoint, c *Config) (uint32, error) {
	mode, err := e.Options.Int("file_mask", int(cmp.Or(c.PipeMode, 0o777)))
	return uint32(mode) & 0o777, err
}

// openPipe opens a named pipe, and nothing else that may be at path.
func openPipe(path string, flag int) (*os.File, error) {
	if file, err := os.Lstat(path); err == nil && file.Mode().Type() != fs.ModeNamedPipe {
		return nil, fmt.Errorf("%s is not a named pipe", path)
	}
	return os.OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
}

// claimPipe makes a pipe and becomes its reader. Writers look for the lock.
// Holding the writing end too keeps reads from ending while there is no writer.
func claimPipe(path string, mode uint32) (*os.File, error) {
	if err := syscall.Mkfifo(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	pipe, err := openPipe(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	raw, err := pipe.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = syscall.Flock(int(fd), syscall.LOCK_EX|syscall.LOCK_NB) })
	}
	if err != nil {
		_ = pipe.Close()
		return nil, fmt.Errorf("%s is already in use: %w", path, err)
	}
	return pipe, nil
}

type pipeLink struct {
	endpoint   Endpoint
	mode       uint32
	invitation invitation

	mu      sync.Mutex // orders Close and the handshake
	closed  bool
	in, out *os.File
}

// set keeps a pipe that was just opened in one of the link's two places.
func (l *pipeLink) set(place **os.File, open func() (*os.File, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	pipe, err := open()
	if err != nil {
		return err
	}
	_ = (*place).Close()
	*place = pipe
	return nil
}

func (l *pipeLink) claim(direction string) error {
	return l.set(&l.in, func() (*os.File, error) { return claimPipe(l.invitation.path(l.endpoint, direction), l.mode) })
}

func (l *pipeLink) invite(path string) error {
	if err := l.set(&l.out, func() (*os.File, error) { return openPipe(path, os.O_WRONLY) }); err != nil {
		return err
	}
	_, err := l.out.Write(l.invitation[:])
	return err
}

// await reads the other side's invitation. That side has the pipe open by then,
// so this one lets go of the writing end, and will see when the other does.
func (l *pipeLink) await() error {
	var echo invitation
	if _, err := io.ReadFull(l.in, echo[:]); err != nil {
		return err
	}
	if echo != l.invitation {
		return errors.New("the other side did not repeat the invitation")
	}
	return l.set(&l.in, func() (*os.File, error) { return openPipe(l.in.Name(), os.O_RDONLY) })
}

func dialPipe(ctx context.Context, e Endpoint, c *Config) (Link, error) {
	mode, err := pipeMode(e, c)
	if err != nil {
		return nil, err
	}
	l := &pipeLink{endpoint: e, mode: mode}
	binary.NativeEndian.PutUint32(l.invitation[copy(l.invitation[:], invitationMagic):], rand.Uint32())
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	if err = l.claim("_downlink"); err == nil {
		err = l.invite(e.Address + "_uplink")
	}
	if err == nil {
		err = l.await()
	}
	if err == nil {
		err = l.invite(l.invitation.path(e, "_uplink"))
	}
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *pipeLink) Handshake(context.Context) error {
	if err := l.claim("_uplink"); err != nil {
		return err
	}
	if err := l.invite(l.invitation.path(l.endpoint, "_downlink")); err != nil {
		return err
	}
	return l.await()
}

func (l *pipeLink) Info() Info {
	locator := l.endpoint.String()
	return Info{Protocol: "unixpipe", Local: locator, Remote: locator, Reliable: true, Streamed: true, MTU: maxBatch}
}

func (l *pipeLink) Read(b []byte) (int, error)  { return l.in.Read(b) }
func (l *pipeLink) Write(b []byte) (int, error) { return l.out.Write(b) }

func (l *pipeLink) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.in != nil && !l.closed {
		_ = os.Remove(l.in.Name())
	}
	l.closed = true
	_, _ = l.in.Close(), l.out.Close() // either may be nil, and a pipe has nothing to flush
	return nil
}

type pipeListener struct {
	requests *os.File
	endpoint Endpoint
	mode     uint32
}

func listenPipe(_ context.Context, e Endpoint, c *Config) (Listener, error) {
	mode, err := pipeMode(e, c)
	if err != nil {
		return nil, err
	}
	requests, err := claimPipe(e.Address+"_uplink", mode)
	if err != nil {
		return nil, err
	}
	return &pipeListener{requests, e, mode}, nil
}

func (l *pipeListener) Accept() (Link, error) {
	accepted := &pipeLink{endpoint: l.endpoint, mode: l.mode}
	// Sliding byte by byte finds the next invitation after any stray input.
	for window := accepted.invitation[:]; !bytes.HasPrefix(window, invitationMagic); {
		copy(window, window[1:])
		if _, err := l.requests.Read(window[len(window)-1:]); err != nil {
			return nil, errors.Join(net.ErrClosed, err)
		}
	}
	return accepted, nil
}

func (l *pipeListener) Locators() []string { return []string{l.endpoint.String()} }

func (l *pipeListener) Close() error {
	_ = os.Remove(l.requests.Name()) // one that stays is taken over by the next listener
	return l.requests.Close()
}
