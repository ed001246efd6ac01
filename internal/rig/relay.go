package rig

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Relay stands in the path of TCP connections, to count their bytes and to
// fail as a network does.
type Relay struct {
	Address  string // "127.0.0.1:port"
	Endpoint string // "tcp/" + Address

	target   string
	listener net.Listener
	workers  sync.WaitGroup

	toTarget, fromTarget atomic.Int64
	bytesPerSecond       atomic.Int64
	delay                atomic.Int64
	stalled              atomic.Bool

	mu    sync.Mutex
	epoch context.Context // ends with a cut, and takes its connections along
	cut   context.CancelFunc
}

// NewRelay forwards connections to the address target.
func NewRelay(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	r := &Relay{Address: address, Endpoint: "tcp/" + address, target: target, listener: listener}
	r.epoch, r.cut = context.WithCancel(context.Background())
	r.workers.Go(r.accept)
	return r, nil
}

// Cut closes every connection, and new ones too until Heal.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Stall holds back all bytes until Heal, and leaves the connections open.
func (r *Relay) Stall() { r.stalled.Store(true) }

// Heal ends a cut or a stall.
func (r *Relay) Heal() {
	r.stalled.Store(false)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.epoch.Err() != nil {
		r.epoch, r.cut = context.WithCancel(context.Background())
	}
}

// Throttle limits each direction of each connection. Zero lifts the limit.
func (r *Relay) Throttle(bytesPerSecond int) { r.bytesPerSecond.Store(int64(bytesPerSecond)) }

// Delay holds back each piece that is read for d, in both directions.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

// Bytes returns how much has been forwarded in each direction.
func (r *Relay) Bytes() (toTarget, fromTarget int64) {
	return r.toTarget.Load(), r.fromTarget.Load()
}

// Close ends the relay and its connections.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.Cut()
	r.workers.Wait()
}

func (r *Relay) accept() {
	for {
		near, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		epoch := r.epoch
		r.mu.Unlock()
		r.workers.Go(func() { r.serve(epoch, near) })
	}
}

func (r *Relay) serve(epoch context.Context, near net.Conn) {
	far, err := new(net.Dialer).DialContext(epoch, "tcp", r.target)
	if err != nil {
		_ = near.Close()
		return
	}
	ctx, hangUp := context.WithCancel(epoch)
	defer hangUp()
	r.workers.Go(func() { r.forward(ctx, far, near, &r.toTarget); hangUp() })
	r.workers.Go(func() { r.forward(ctx, near, far, &r.fromTarget); hangUp() })
	<-ctx.Done()
	_, _ = near.Close(), far.Close()
}

func (r *Relay) forward(ctx context.Context, to, from net.Conn, count *atomic.Int64) {
	buffer := make([]byte, 64<<10)
	for {
		piece := buffer
		rate := r.bytesPerSecond.Load()
		if rate > 0 {
			piece = buffer[:min(int64(len(buffer)), rate/20+1)]
		}
		n, err := from.Read(piece)
		if err != nil {
			return
		}
		pause := time.Duration(r.delay.Load())
		if rate > 0 {
			pause += time.Duration(n) * time.Second / time.Duration(rate)
		}
		time.Sleep(pause)
		for r.stalled.Load() && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		if ctx.Err() != nil {
			return
		}
		count.Add(int64(n))
		if _, err := to.Write(piece[:n]); err != nil {
			return
		}
	}
}
