package rest

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// plainResponse is the http.ResponseWriter of a Shortcut's connection. It sends
// a response in one write, or in chunks from the first flush on.
type plainResponse struct {
	*net.TCPConn // for deadlines
	header       http.Header
	status       int
	chunked      bool
	body, out    []byte
	failure      error

	second int64 // of date
	date   []byte
	// renewed is the second in which finish last set the deadlines, or 0 if a
	// handler has changed one since. A busy connection does not pay for each.
	renewed int64
}

func (w *plainResponse) SetWriteDeadline(t time.Time) error {
	w.renewed = 0
	return w.TCPConn.SetWriteDeadline(t)
}

func (w *plainResponse) SetReadDeadline(t time.Time) error {
	w.renewed = 0
	return w.TCPConn.SetReadDeadline(t)
}

func (w *plainResponse) Header() http.Header { return w.header }

func (w *plainResponse) WriteHeader(status int) { w.status = cmp.Or(w.status, status) }

func (w *plainResponse) Write(b []byte) (int, error) {
	w.body = append(w.body, b...)
	return len(b), w.failure
}

// FlushError is what http.ResponseController calls.
func (w *plainResponse) FlushError() error {
	if !w.chunked {
		w.chunked = true
		w.out = append(w.appendHead(w.out, time.Now()), "Transfer-Encoding: chunked\r\n\r\n"...)
	}
	w.appendChunk()
	return w.send()
}

func (w *plainResponse) appendChunk() {
	if len(w.body) > 0 {
		w.out = append(strconv.AppendInt(w.out, int64(len(w.body)), 16), "\r\n"...)
		w.out = append(append(w.out, w.body...), "\r\n"...)
	}
}

// finish sends the rest, and makes w ready for the next response.
func (w *plainResponse) finish() error {
	now := time.Now()
	if w.chunked {
		w.appendChunk()
		w.out = append(w.out, "0\r\n\r\n"...)
	} else {
		w.out = strconv.AppendInt(append(w.appendHead(w.out, now), "Content-Length: "...), int64(len(w.body)), 10)
		w.out = append(append(w.out, "\r\n\r\n"...), w.body...)
	}
	if w.renewed != now.Unix() {
		w.failure = cmp.Or(w.failure, w.SetWriteDeadline(now.Add(clientStall)), w.SetReadDeadline(now.Add(idleTimeout)))
		w.renewed = now.Unix()
	}
	err := w.send()
	clear(w.header)
	w.status, w.chunked = 0, false
	if cap(w.out) > maxPlainRequest {
		w.body, w.out = nil, nil // an idle connection stays small
	}
	return err
}

func (w *plainResponse) send() error {
	if w.failure == nil {
		_, w.failure = w.TCPConn.Write(w.out)
	}
	w.body, w.out = w.body[:0], w.out[:0]
	return w.failure
}

// appendHead appends all of the head but the field that frames the body.
func (w *plainResponse) appendHead(b []byte, now time.Time) []byte {
	status := cmp.Or(w.status, http.StatusOK)
	b = append(append(strconv.AppendInt(append(b, "HTTP/1.1 "...), int64(status), 10), ' '), http.StatusText(status)...)
	if now.Unix() != w.second {
		w.second, w.date = now.Unix(), now.UTC().AppendFormat(w.date[:0], http.TimeFormat)
	}
	b = append(append(append(b, "\r\nDate: "...), w.date...), "\r\n"...)
	for name, values := range w.header {
		for _, value := range values {
			// A value may come from a stored encoding, and must not end its line.
			if name != "Content-Length" && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' }) {
				b = append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
			}
		}
	}
	return b
}
