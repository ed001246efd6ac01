package link

import (
	"net"
	"sync"
)

// backlogSize is how many links may wait for Accept.
const backlogSize = 128

// backlog hands links from whatever produces them to Accept.
type backlog struct {
	links chan Link
	done  chan struct{}
	mu    sync.Mutex // orders offer and shut
}

func newBacklog() *backlog {
	return &backlog{links: make(chan Link, backlogSize), done: make(chan struct{})}
}

// offer reports false if the backlog is full or shut.
func (b *backlog) offer(l Link) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isShut() {
		return false
	}
	select {
	case b.links <- l:
		return true
	default:
		return false
	}
}

func (b *backlog) Accept() (Link, error) {
	select {
	case l := <-b.links:
		return l, nil
	case <-b.done:
		return nil, net.ErrClosed
	}
}

func (b *backlog) isShut() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// shut ends Accept and closes the links that it has not taken.
func (b *backlog) shut() {
	b.mu.Lock()
	if !b.isShut() {
		close(b.done)
	}
	b.mu.Unlock()
	for {
		select {
		case l := <-b.links:
			_ = l.Close()
		default:
			return
		}
	}
}
