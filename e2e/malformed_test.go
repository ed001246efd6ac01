package e2e

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(testkit.Patience))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the link is still open")
	}
}

// openedLink lets a stock client open a session on a new connection to the
// server, and then takes the connection over.
func openedLink(t *testing.T, server *testkit.Server) net.Conn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	far := dialServer(t, server)
	clientGone := make(chan struct{})
	go func() {
		defer close(clientGone)
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}()
	// With a lease this long, only the message can be why the link closes.
	client := testkit.StockClient(t, "tcp/"+listener.Addr().String(), testkit.Config{"transport/link/tx/lease": 600_000})
	client.Sync()
	client.Kill()
	<-clientGone
	return far
}

func dialServer(t *testing.T, server *testkit.Server) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", server.Address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestMalformedMessageClosesOnlyItsLink(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "m/**")
	bystander := testkit.StockClient(t, server.Endpoint)
	session := bystander.Token("m/bystander")
	watcher := testkit.StockClient(t, server.Endpoint)
	changes := watcher.WatchTokens("m/bystander", true)
	changes.Wait(1)

	// Each is a batch: its length in two bytes, then transport messages.
	for name, batch := range map[string][]byte{
		"unknown message":         {3, 0, 0x1f, 0xff, 0xff},
		"frame without a number":  {1, 0, 0x25},
		"number that never ends":  {4, 0, 0x25, 0xff, 0xff, 0xff},
		"handshake cut off short": {2, 0, 0x01, 0x09},
	} {
		for _, conn := range []net.Conn{dialServer(t, server), openedLink(t, server)} {
			if _, err := conn.Write(batch); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			expectHangUp(t, conn)
		}
		bystander.Put("m/k", name)
		expectList(t, bystander, "m/k", "m/k="+name)
	}

	// Had either other link closed, the watcher would have seen more than this.
	session.Undeclare()
	if seen := changes.Wait(2); len(seen) != 2 || !seen[1].Delete {
		t.Errorf("the bystander's token came and went: %q", seen)
	}
}
