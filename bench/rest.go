package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

const restConnections = 64

var (
	restValue = strings.Repeat("0123456789abcdef", 8)
	restGet   = "GET /%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
	restPut   = "PUT /%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: text/plain\r\nContent-Length: 128\r\n\r\n" + restValue
)

func appendGridKey(b []byte, i int) []byte {
	b = strconv.AppendInt(append(b, "b/a/"...), int64(i/1000), 10)
	return strconv.AppendInt(append(b, '/'), int64(i%1000), 10)
}

// restGets asks for random keys of a grid.
func restGets(t *trial, server *rig.Server, keys int) figure {
	const valueInBase64 = 172
	return restLoad(t, server, keys, restGet, func(key, body []byte) bool {
		return bytes.Contains(body, append(key, '"')) && len(body) > len(key)+valueInBase64
	}, func() {})
}

// restPuts rewrites random keys of a grid. zenohd answers before it has stored
// the value, so the clock runs until one more put has become readable.
func restPuts(t *trial, server *rig.Server, keys int) figure {
	var written []byte
	f := restLoad(t, server, keys, restPut, func(key, _ []byte) bool {
		written = append(written[:0], key...)
		return true
	}, func() {
		t.fetch(http.MethodPut, server.URL+"/"+probeKey, restValue)
		t.check(server.Await(rig.Patience, func() bool {
			return t.fetch(http.MethodGet, server.URL+"/"+probeKey+"?_raw", "") == restValue
		}))
	})
	if got := t.fetch(http.MethodGet, fmt.Sprintf("%s/%s?_raw", server.URL, written), ""); got != restValue {
		t.failf("%s holds %q after a put", written, got)
	}
	return f
}

// restLoad sends request, with a key for its %s, on every connection for a
// while, and then calls finish. It reads and writes HTTP itself, because
// net/http's client would cost more than either server.
func restLoad(t *trial, server *rig.Server, keys int, request string, right func(key, body []byte) bool, finish func()) figure {
	before, after, _ := strings.Cut(request, "%s")
	var asked [restConnections][]byte
	var out []byte
	var answered int
	var cpu time.Duration
	var processes []*rig.Process
	if server.Process != nil {
		processes = append(processes, server.Process)
	}
	f := t.timed(func() int {
		deadline := time.Now().Add(time.Duration(t.seconds(3) * float64(time.Second)))
		cpu = converse(t, strings.TrimPrefix(server.URL, "http://"), restConnections, func(i int, response []byte) (next []byte, whole bool) {
			if asked[i] != nil {
				body, whole := bodyOf(response)
				if !whole {
					return nil, false
				}
				if answered++; !bytes.HasPrefix(response, []byte("HTTP/1.1 200")) || !right(asked[i], body) {
					t.failf("%s: %s", asked[i], response)
				}
			}
			if time.Now().After(deadline) {
				return nil, true
			}
			asked[i] = appendGridKey(asked[i][:0], rand.IntN(keys))
			out = append(append(append(out[:0], before...), asked[i]...), after...)
			return out, true
		})
		finish()
		return answered
	}, processes...)
	f.ClientCPU = cpu.Seconds() / float64(answered)
	f.Note = "the client spends " + inSeconds.format(f.ClientCPU)
	return f
}

// bodyOf returns what follows the head of a response, and whether that is all of it.
func bodyOf(response []byte) (body []byte, whole bool) {
	head, body, found := bytes.Cut(response, []byte("\r\n\r\n"))
	for field := range bytes.SplitSeq(head, []byte("\r\n")) {
		if name, value, _ := bytes.Cut(field, []byte(": ")); bytes.EqualFold(name, []byte("Content-Length")) {
			length, err := strconv.Atoi(string(value))
			return body, found && err == nil && len(body) >= length
		}
	}
	return body, bytes.HasSuffix(body, []byte("0\r\n\r\n"))
}
