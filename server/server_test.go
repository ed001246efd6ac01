package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server"
	"github.com/varve-io/varve/server/config"
)

// embed runs a server in this process. stop returns what Run did.
func embed(t *testing.T, dir string) (s *server.Server, stop func() error) {
	t.Helper()
	cfg := must.Get(config.Load(config.Flags{Data: dir, Store: []string{"a/**"}, Listen: []string{"tcp/127.0.0.1:0"}, RESTHTTPPort: "0"}))
	cfg.Node.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s = must.Get(server.New(cfg))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	<-s.Ready()
	return s, func() error { cancel(); return <-ended }
}

// request sends a GET on a connection of its own, and reads nothing.
func request(t *testing.T, s *server.Server, target string) net.Conn {
	t.Helper()
	address := strings.TrimPrefix(s.URL(), "http://")
	conn := must.Get(net.Dial("tcp", address))
	t.Cleanup(func() { _ = conn.Close() })
	must.Get(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, address))
	return conn
}

func TestStopIsNotHeldUpByReadersAndLeavesNoGoroutine(t *testing.T) {
	dir := t.TempDir()
	s, stop := embed(t, dir)
	writer := client.New(s.Node().Session(), testkit.Patience)
	for i := range 3 {
		must.Get(writer.Put(t.Context(), fmt.Sprint("a/", i), make([]byte, 12<<20), 1))
	}
	must.Get(request(t, s, "/@/local/router/**").Read(make([]byte, 1)))
	scan := request(t, s, "/a/**")
	response := must.Get(http.ReadResponse(bufio.NewReader(scan), nil))
	must.Get(request(t, s, "/a/0").Read(make([]byte, 1)))
	must.Get(request(t, s, "/a/absent").Read(make([]byte, 1))) // stays open, and idle
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Error("a scan that was cut ended like a whole one")
	}
	testkit.Eventually(t, func() error {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
			if strings.Contains(stack, "varve-io/varve/") && !strings.Contains(stack, "testing.") {
				return fmt.Errorf("still running:\n%s", stack)
			}
		}
		return nil
	})

	s, stop = embed(t, dir)
	if keys := s.Status().Storages[0].Keys; keys != 3 {
		t.Errorf("%d keys after the restart", keys)
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestAnApplicationsErrorIsAnEntry(t *testing.T) {
	s, stop := embed(t, t.TempDir())
	must.Get(s.Node().Session().Queryable("app", func(q *netcore.Query) { _ = q.ReplyError([]byte("no"), netcore.ParseEncoding("text/plain")) }))
	response := must.Get(http.ReadResponse(bufio.NewReader(request(t, s, "/app")), nil))
	const want = `[{"key":"ERROR","value":"no","encoding":"text/plain","timestamp":null}]`
	if body := string(must.Get(io.ReadAll(response.Body))); response.StatusCode != http.StatusOK || body != want {
		t.Errorf("got %s: %s", response.Status, body)
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestOnlySoManyQueriesOfTheAdminSpaceRunAtOnce(t *testing.T) {
	s, stop := embed(t, t.TempDir())
	resume, refusals := make(chan struct{}), make(chan error, 100)
	for i := range 64 + 1 {
		if len(refusals) > 0 {
			t.Errorf("query %d was refused", i)
		}
		must.Pass(t, s.Node().Session().GetFunc(t.Context(), "@/*/router", func(_ *netcore.Reply, err error) bool {
			if err != nil {
				refusals <- err
			} else {
				<-resume
			}
			return true
		}, nil, netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(testkit.Patience)))
	}
	if len(refusals) != 1 || !strings.Contains((<-refusals).Error(), "64 queries") {
		t.Error("the last query was not refused")
	}
	close(resume)
	must.Pass(t, stop())
}
