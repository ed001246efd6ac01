package links

import (
	"os"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// cable returns the endpoints of two terminals that are wired to each other.
func cable(t *testing.T) (endpoints [2]string) {
	var masters [2]*os.File
	for i := range masters {
		master, terminal, err := pty.Open()
		must.Pass(t, err)
		t.Cleanup(func() { _, _ = master.Close(), terminal.Close() })
		// Until a node opens it, a terminal would echo.
		must.Pass(t, unix.IoctlSetTermios(int(terminal.Fd()), unix.TCSETS, &unix.Termios{Cflag: unix.CS8 | unix.CREAD | unix.B115200}))
		masters[i], endpoints[i] = master, "serial/"+terminal.Name()+"#baudrate=115200;exclusive=false"
	}
	go func() { _, _ = masters[0].WriteTo(masters[1]) }()
	go func() { _, _ = masters[1].WriteTo(masters[0]) }()
	return endpoints
}

// devices gives the listener's and the dialer's endpoint for the links that the
// Python package lacks.
var devices = map[string]func(*testing.T) [2]string{
	"serial": cable,
	"unixpipe": func(t *testing.T) [2]string {
		endpoint := "unixpipe/" + shortPath(t)
		return [2]string{endpoint, endpoint}
	},
}

type newServer func(testing.TB, ...config) *testkit.Server

// overDevices joins two servers, and again after the dialer was killed.
func overDevices(t *testing.T, newListener, newDialer newServer) {
	for name, endpoints := range devices {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ends := endpoints(t)
			listener, dialer := alsoOn(newListener(t), ends[0]), newDialer(t, testkit.Connect(ends[1]))
			dialer.Start()
			near, far := testkit.StockClient(t, listener.Endpoint), testkit.StockClient(t, dialer.Endpoint)
			exchange(t, near, far, 100_000)
			far.Close()
			dialer.Kill()
			dialer.Start()
			hears(t, testkit.StockClient(t, dialer.Endpoint), "again", near.Subscribe("again"))
		})
	}
}

func TestDevicesBetweenVarveNodes(t *testing.T) { overDevices(t, testkit.NewVarve, testkit.NewVarve) }
