package limits

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// send writes a request on a connection of its own, which stays open, and
// returns any status but 200 as an error.
func send(t *testing.T, s *testkit.Server, line string, headers ...string) error {
	conn := must.Get(net.Dial("tcp", strings.TrimPrefix(s.URL, "http://")))
	t.Cleanup(func() { _ = conn.Close() })
	must.Do(conn.SetDeadline(time.Now().Add(testkit.Patience)))
	must.Get(fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(append(headers, "Host: localhost"), "\r\n")))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
	if err == nil && response.StatusCode != http.StatusOK {
		text, _ := bufio.NewReader(response.Body).ReadString('\n')
		return fmt.Errorf("%d %s", response.StatusCode, text)
	}
	return err
}

func TestHTTP(t *testing.T) {
	s := serve(t)
	// net/http allows a few KiB more than it is told.
	must.Pass(t, send(t, s, "GET /k/a", padded("Note: ", 256<<10-100)))
	refused(t, send(t, s, "GET /k/a", padded("Note: ", 266<<10)), "431")

	refused(t, send(t, s, "PUT /k/a", fmt.Sprint("Content-Length: ", 256*mebibyte+1)), "413 the body is larger than 256 MiB")
	edge(t, 65535, "400 invalid key expression", func(n int) error { return send(t, s, "GET /"+padded("other/", n)) })
	edge(t, 32_000, "413", func(n int) error { return send(t, s, "PUT /"+padded("k/", n)) })
	edge(t, 1000, "400 limit must be", func(n int) error { return send(t, s, fmt.Sprint("GET /@varve/console/keys?limit=", n)) })

	open := 0
	edge(t, 1024, "503 1024 event streams", func(n int) (err error) {
		for ; open < n && err == nil; open++ {
			err = send(t, s, "GET /k/**", "Accept: text/event-stream")
		}
		return err
	})
}
