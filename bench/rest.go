package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

const restConnections = 64

func appendGridKey(b []byte, i int) []byte { return fmt.Appendf(b, "b/a/%d/%d", i/1000, i%1000) }

// restGets asks for random keys of a grid.
func restGets(t *trial, server *rig.Server, keys int) figure {
	const valueInBase64 = 172
	return t.timed(func() int {
		return restLoad(t, server, keys, "GET /%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", func(key, body []byte) bool {
			return bytes.Contains(body, append(key, '"')) && len(body) > len(key)+valueInBase64
		})
	}, server.Process)
}

// restPuts rewrites random keys of a grid. zenohd answers before it has stored
// the value, so the clock runs until one more put has become readable.
func restPuts(t *trial, server *rig.Server, keys int) figure {
	value := strings.Repeat("0123456789abcdef", 8)
	request := "PUT /%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: text/plain\r\nContent-Length: 128\r\n\r\n" + value
	var written atomic.Value
	f := t.timed(func() int {
		puts := restLoad(t, server, keys, request, func(key, _ []byte) bool {
			if written.Load() == nil {
				written.Store(string(key))
			}
			return true
		})
		t.fetch(http.MethodPut, server.URL+"/"+probeKey, value)
		t.check(server.Await(rig.Patience, func() bool {
			return t.fetch(http.MethodGet, server.URL+"/"+probeKey+"?_raw", "") == value
		}))
		return puts
	}, server.Process)
	if got := t.fetch(http.MethodGet, fmt.Sprint(server.URL, "/", written.Load(), "?_raw"), ""); got != value {
		t.failf("%s holds %q after a put", written.Load(), got)
	}
	return f
}

// restLoad sends request, a format that takes a key, on every connection for
// a while, and returns how many were answered. It writes the requests itself
// because net/http's client would cost more than either server.
func restLoad(t *trial, server *rig.Server, keys int, request string, right func(key, body []byte) bool) int {
	deadline := time.Now().Add(time.Duration(t.seconds(1.5) * float64(time.Second)))
	var answered atomic.Int64
	converse := func() error {
		conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
		if err != nil {
			return err
		}
		defer conn.Close()
		reader := bufio.NewReader(conn)
		var key []byte
		var body bytes.Buffer
		for time.Now().Before(deadline) {
			key = appendGridKey(key[:0], rand.IntN(keys))
			if _, err := fmt.Fprintf(conn, request, key); err != nil {
				return err
			}
			response, err := http.ReadResponse(reader, nil)
			if err != nil {
				return err
			}
			body.Reset()
			_, err = body.ReadFrom(response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil {
				return err
			}
			if response.StatusCode != http.StatusOK || !right(key, body.Bytes()) {
				return fmt.Errorf("%s: %s: %s", key, response.Status, &body)
			}
			answered.Add(1)
		}
		return nil
	}
	failures := make([]error, restConnections)
	var connections sync.WaitGroup
	for i := range failures {
		connections.Go(func() { failures[i] = converse() })
	}
	connections.Wait()
	for _, err := range failures {
		t.check(err)
	}
	return int(answered.Load())
}
