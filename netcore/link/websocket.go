package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// maxUpgradeRequest bounds the HTTP request that opens a WebSocket.
const maxUpgradeRequest = 16 << 10

// webSocket carries one batch in each binary message.
type webSocket struct {
	stream *stream
	conn   *websocket.Conn
	// origins lists the web pages that may connect to an accepted link.
	origins []string
}

func dialWebSocket(ctx context.Context, e Endpoint, c *Config) (Link, error) {
	s, err := dialStream(ctx, e, c.TCP)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return s, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	conn, _, err := websocket.Dial(ctx, "ws://"+e.Address+"/", &websocket.DialOptions{HTTPClient: client})
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	conn.SetReadLimit(maxBatch)
	return &webSocket{stream: s, conn: conn}, nil
}

func listenWebSocket(ctx context.Context, e Endpoint, c *Config) (Listener, error) {
	origins := strings.Split(e.Options["origins"], "|")
	return listenStream(ctx, e, c.TCP, func(s *stream) Link { return &webSocket{stream: s, origins: origins} })
}

func (w *webSocket) Handshake(context.Context) error {
	limited := &io.LimitedReader{R: w.stream, N: maxUpgradeRequest}
	buffers := bufio.NewReadWriter(bufio.NewReader(limited), bufio.NewWriterSize(w.stream, 32<<10))
	request, err := http.ReadRequest(buffers.Reader)
	if err != nil {
		return err
	}
	limited.N = math.MaxInt64
	answer := &upgradeResponse{conn: w.stream, buffers: buffers, header: http.Header{}}
	// Any page that a user opens could otherwise reach a node on their loopback.
	if origin := request.Header.Get("Origin"); origin != "" && !slices.Contains(w.origins, origin) {
		answer.WriteHeader(http.StatusForbidden)
		return fmt.Errorf("web origin %q is not in the endpoint's origins option", origin)
	}
	if w.conn, err = websocket.Accept(answer, request, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		return err
	}
	w.conn.SetReadLimit(maxBatch)
	return nil
}

func (w *webSocket) Info() Info {
	info := w.stream.info
	info.Streamed = false
	return info
}

func (w *webSocket) Read(b []byte) (int, error) {
	_, message, err := w.conn.Reader(context.Background())
	if websocket.CloseStatus(err) >= 0 {
		return 0, io.EOF
	} else if err != nil {
		return 0, err
	}
	for n := 0; ; {
		// A message that fills b is still read to its end.
		var spare [1]byte
		into := b[n:]
		if len(into) == 0 {
			into = spare[:]
		}
		more, err := message.Read(into)
		switch n += more; {
		case n > len(b):
			return 0, errors.New("a WebSocket message is larger than a batch")
		case err == io.EOF:
			return n, nil
		case err != nil:
			return 0, err
		}
	}
}

func (w *webSocket) Write(b []byte) (int, error) {
	return len(b), w.conn.Write(context.Background(), websocket.MessageBinary, b)
}

func (w *webSocket) Idle() (time.Duration, bool) { return w.stream.Idle() }
func (w *webSocket) Close() error                { return w.stream.Close() }

// upgradeResponse answers one HTTP request without a server around it.
type upgradeResponse struct {
	conn    net.Conn
	buffers *bufio.ReadWriter
	header  http.Header
}

func (r *upgradeResponse) Header() http.Header         { return r.header }
func (r *upgradeResponse) Write(b []byte) (int, error) { return r.conn.Write(b) }

func (r *upgradeResponse) WriteHeader(status int) {
	fmt.Fprintf(r.buffers, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = r.header.Write(r.buffers)
	_, _ = r.buffers.WriteString("\r\n")
	_ = r.buffers.Flush() // a failure shows again at the link's first use
}

func (r *upgradeResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.conn, r.buffers, nil
}
