package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"go.bug.st/serial"
)

const (
	// serialRetry is the wait for an answer to an init frame, and before a
	// listener opens a lost device again.
	serialRetry = time.Second
	// serialBuffer holds the longest frame.
	serialBuffer = 2 << 10
)

// serialPort reads and writes the frames of a device.
type serialPort struct {
	device  serial.Port
	input   *bufio.Reader
	writing sync.Mutex
}

func openSerial(e Endpoint) (*serialPort, error) {
	baud, err := e.Options.Int("baudrate", 9600)
	if err != nil {
		return nil, err
	}
	device, err := serial.Open(e.Address, &serial.Mode{BaudRate: baud})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", e.Address, err)
	}
	_ = device.ResetInputBuffer() // stale frames are also ignored
	return &serialPort{device: device, input: bufio.NewReaderSize(device, serialBuffer)}, nil
}

// read returns the next frame that noise has left whole.
func (p *serialPort) read() (flags byte, batch []byte, err error) {
	for {
		frame, err := p.input.ReadSlice(0)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return 0, nil, err
		}
		if flags, batch, ok := decodeSerialFrame(frame[:len(frame)-1]); ok {
			return flags, batch, nil
		}
	}
}

// write waits until the frame has left, so that a slow line shows its progress.
func (p *serialPort) write(flags byte, batch []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	for frame := encodeSerialFrame(flags, batch); len(frame) > 0; {
		n, err := p.device.Write(frame)
		if err != nil {
			return err
		}
		frame = frame[n:]
	}
	_ = p.device.Drain() // a signal may cut the wait short, which does no harm
	return nil
}

// interrupt lets a write that the line is holding up return.
func (p *serialPort) interrupt() {
	if p.writing.TryLock() {
		p.writing.Unlock()
	} else {
		_ = p.device.ResetOutputBuffer()
	}
}

func (p *serialPort) close() error {
	p.interrupt()
	return p.device.Close()
}

// serialLink is one session on a port.
type serialLink struct {
	*inbox
	port     *serialPort
	endpoint Endpoint
	ownsPort bool
}

func (l *serialLink) Info() Info {
	return Info{Protocol: "serial", Local: l.endpoint.String(), Remote: l.endpoint.String(), MTU: serialMTU}
}

func (l *serialLink) Write(b []byte) (int, error) {
	select {
	case <-l.done:
		return 0, net.ErrClosed // the port may be another link's by now
	default:
		return len(b), l.port.write(serialData, b)
	}
}

func (l *serialLink) Close() error {
	if l.end(); l.ownsPort {
		return l.port.close()
	}
	l.port.interrupt()
	return nil
}

func dialSerial(ctx context.Context, e Endpoint, _ *Config) (Link, error) {
	port, err := openSerial(e)
	if err != nil {
		return nil, err
	}
	l := &serialLink{newInbox(), port, e, true}
	acknowledged := make(chan struct{})
	go func() {
		defer l.end()
		for open := false; ; {
			switch flags, batch, err := port.read(); {
			case err != nil, open && flags&serialReset != 0:
				return
			case open && flags == serialData:
				l.put(batch)
			case !open && flags == serialInit|serialAck:
				open = true
				close(acknowledged)
			}
		}
	}()
	for err == nil {
		err = port.write(serialInit, nil)
		select {
		case <-acknowledged:
			return l, nil
		case <-time.After(serialRetry):
		case <-l.done:
			err = io.ErrUnexpectedEOF
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	_ = l.Close()
	return nil, err
}

// serialListener starts a new link at each init frame, which ends the last.
type serialListener struct {
	*backlog
	endpoint Endpoint
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

func listenSerial(_ context.Context, e Endpoint, _ *Config) (Listener, error) {
	port, err := openSerial(e)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &serialListener{backlog: newBacklog(), endpoint: e, stop: stop}
	l.serving.Go(func() {
		for {
			if port != nil {
				l.serve(ctx, port)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(serialRetry):
				port, _ = openSerial(e) // an unplugged device may come back
			}
		}
	})
	return l, nil
}

func (l *serialListener) serve(ctx context.Context, port *serialPort) {
	closePort := sync.OnceFunc(func() { _ = port.close() })
	defer closePort()
	defer context.AfterFunc(ctx, closePort)()
	current := newInbox()
	defer func() { current.end() }()
	for {
		flags, batch, err := port.read()
		if err == nil && flags == serialInit {
			current.end()
			current = newInbox()
			if l.offer(&serialLink{current, port, l.endpoint, false}) {
				err = port.write(serialInit|serialAck, nil)
			}
		} else if err == nil && flags == serialData {
			current.put(batch)
		}
		if err != nil {
			return
		}
	}
}

func (l *serialListener) Locators() []string { return []string{l.endpoint.String()} }

func (l *serialListener) Close() error {
	l.stop()
	l.serving.Wait()
	l.shut()
	return nil
}
