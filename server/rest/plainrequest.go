package rest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// maxPlainRequest bounds a request, with its body, that a Shortcut answers.
const maxPlainRequest = 8 << 10

var errNotPlain = errors.New("the request needs a full HTTP server")

// plainHeaders are the only ones that a plain request has, each at most once.
// None of them changes how a message is framed, apart from Content-Length.
var plainHeaders = [...]string{
	"Host", "Content-Length", "Content-Type", "Accept", "Accept-Encoding", "User-Agent", "Authorization", "Connection",
}

// plainRequest is one connection's request, reused for the next.
type plainRequest struct {
	*http.Request
	values [len(plainHeaders)]string
	body   plainBody
}

// plainBody has arrived whole, so reading it needs no deadline.
type plainBody struct{ bytes.Reader }

func (*plainBody) Close() error { return nil }

func newPlainRequest(ctx context.Context, from net.Addr) *plainRequest {
	p := &plainRequest{}
	p.Request = (&http.Request{
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, RemoteAddr: from.String(),
		URL: &url.URL{}, Header: http.Header{}, Body: &p.body,
	}).WithContext(ctx)
	return p
}

// read fills p from the next request, which it leaves in input, and returns its length.
func (p *plainRequest) read(input *bufio.Reader) (length int, err error) {
	if _, err := input.Peek(1); err != nil {
		return 0, err
	}
	// A head that comes in pieces is left to net/http and its timeouts.
	buffered, _ := input.Peek(input.Buffered())
	head, _, whole := bytes.Cut(buffered, []byte("\r\n\r\n"))
	if !whole || !p.parse(string(head)) {
		return 0, errNotPlain
	}
	start := len(head) + len("\r\n\r\n")
	if length = start + int(p.ContentLength); length > maxPlainRequest {
		return 0, errNotPlain
	}
	message, err := input.Peek(length)
	if err == nil {
		p.body.Reset(message[start:])
	}
	return length, err
}

func (p *plainRequest) parse(head string) bool {
	line, fields, _ := strings.Cut(head, "\r\n")
	method, line, _ := strings.Cut(line, " ")
	target, isCurrent := strings.CutSuffix(line, " HTTP/1.1")
	path, query, _ := strings.Cut(target, "?")
	if !isCurrent || method != http.MethodGet && method != http.MethodPut && method != http.MethodDelete ||
		len(path) < 2 || path[0] != '/' || !isPrintable(target) || strings.ContainsAny(target, " #") ||
		// What may run for long must notice a client that leaves: scans and histories.
		strings.ContainsAny(path, "%*@") || method == http.MethodGet && query != "" && query != "_raw" {
		return false
	}
	p.Method, p.RequestURI, p.URL.Path, p.URL.RawQuery = method, target, path, query
	return p.parseFields(fields)
}

func (p *plainRequest) parseFields(fields string) bool {
	clear(p.Header)
	for field := range strings.SplitSeq(fields, "\r\n") {
		name, value, _ := strings.Cut(field, ":")
		i := 0
		for i < len(plainHeaders) && (len(name) != len(plainHeaders[i]) || !strings.EqualFold(name, plainHeaders[i])) {
			i++
		}
		if value = strings.Trim(value, " "); i == len(plainHeaders) || value == "" || !isPrintable(value) || p.Header[plainHeaders[i]] != nil {
			return false
		}
		p.values[i] = value
		p.Header[plainHeaders[i]] = p.values[i : i+1 : i+1]
	}
	p.Host, p.ContentLength = header(p.Request, "Host"), 0
	if text := header(p.Request, "Content-Length"); text != "" {
		length, err := strconv.ParseUint(text, 10, 16)
		if p.ContentLength = int64(length); err != nil {
			return false
		}
	}
	connection := header(p.Request, "Connection")
	return p.Host != "" && !strings.ContainsAny(p.Host, ` "#/<>?@\^{|}`+"`") && (connection == "" || strings.EqualFold(connection, "keep-alive")) &&
		!strings.HasPrefix(header(p.Request, "Accept"), "text/event-stream")
}

func isPrintable(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
