// Package spooltest is the test suite that every spool.Remote passes, on top of
// that of package storetest.
package spooltest

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/netcore/wire"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

// Place is one empty folder, database or bucket.
type Place struct {
	// Remote returns a new way to reach it.
	Remote func(spool.Storage) spool.Remote
	// Dump returns all that it holds, unpacked, for searching.
	Dump func() string
	// Cut makes it unreachable until Heal. They are nil for a folder.
	Cut, Heal func()
	// URL is that of its service, and At returns it as reached through another.
	URL string
	At  func(url string) Place
	// LastRequest are words of the request that ends an upload.
	LastRequest []string
}

// Storage returns settings for keys under "s".
func Storage(history bool) spool.Storage {
	return spool.Storage{
		KeyExpr: "s/**", StripPrefix: "s", History: history,
		FormatEncoding: func(e backends.Encoding) string { return wire.Encoding(e).String() },
		ParseEncoding:  func(text string) backends.Encoding { return backends.Encoding(wire.ParseEncoding(text)) },
	}
}

// Node is a ledger on a spooled store.
type Node struct {
	*ledger.Ledger
	Store   *spool.Store
	Options spool.Options
	// Settings are the ledger's, apart from those that Options has too.
	Settings ledger.Settings
	t        testing.TB
	place    Place
}

// NewNode prepares a node with an empty disk.
func NewNode(t testing.TB, place Place, storage spool.Storage) *Node {
	options := spool.Options{Storage: storage, Dir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	n := &Node{t: t, place: place, Options: options}
	t.Cleanup(func() {
		if n.Store != nil {
			n.Close()
		}
	})
	return n
}

// Start is NewNode and Open.
func Start(t testing.TB, place Place, storage spool.Storage) *Node {
	t.Helper()
	n := NewNode(t, place, storage)
	must.Pass(t, n.Open())
	return n
}

// Open opens the store and the ledger.
func (n *Node) Open() (err error) {
	if n.Store, err = spool.Open(n.t.Context(), n.place.Remote(n.Options.Storage), n.Options); err != nil {
		return err
	}
	n.Settings.KeyExpr, n.Settings.History = n.Options.KeyExpr, n.Options.History
	n.Ledger, err = ledger.Open(n.Store, n.Settings)
	return err
}

// Follow merges what the store finds. The test must not write from then on.
func (n *Node) Follow() {
	n.t.Helper()
	must.Pass(n.t, n.Store.Follow(n.t.Context(), func(_ context.Context, events []backends.Event) error {
		_, err := n.Apply(events)
		return err
	}))
}

// Close closes the store.
func (n *Node) Close() {
	n.t.Helper()
	must.Pass(n.t, n.Store.Close())
	n.Store = nil
}

// Rebuild stops the node, and starts it again with an empty disk.
func (n *Node) Rebuild() {
	n.t.Helper()
	n.Drain()
	n.Close()
	n.Options.Dir = n.t.TempDir()
	must.Pass(n.t, n.Open())
}

// Write merges events.
func (n *Node) Write(events ...backends.Event) {
	n.t.Helper()
	for i := range events {
		must.Pass(n.t, n.Store.Admit(&events[i]))
	}
	_, err := n.Apply(events)
	must.Pass(n.t, err)
}

// Maintain does all the work of retention that is due at now.
func (n *Node) Maintain(now hlc.Time) {
	n.t.Helper()
	for worked := true; worked; {
		var err error
		worked, err = n.Ledger.Maintain(now)
		must.Pass(n.t, err)
	}
}

// Drain waits for the uploads.
func (n *Node) Drain() {
	n.t.Helper()
	must.Pass(n.t, n.Store.Drain(n.t.Context()))
}

// AwaitUploaded is Drain for uploads that may fail at first.
func (n *Node) AwaitUploaded() {
	n.t.Helper()
	testkit.Eventually(n.t, func() error { return n.Store.Drain(n.t.Context()) })
}

// AwaitFailures waits until the store has met so many more failures of the place.
func (n *Node) AwaitFailures(count uint64) {
	n.t.Helper()
	before := n.Store.Status().Failures
	testkit.EventuallyEqual(n.t, true, func() bool { return n.Store.Status().Failures >= before+count })
}

// Epoch is the time from which Put counts.
var Epoch = hlc.FromTime(time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC))

// Put returns a put that many seconds after Epoch.
func Put(second int, key, payload string) backends.Event {
	at := hlc.Timestamp{Time: Epoch + hlc.Time(second)*hlc.Second, ID: hlc.ID{7}}
	return backends.Event{Key: key, Timestamp: at, Value: backends.Value{Payload: []byte(payload)}}
}

// Large returns a payload that does not stay on the local disk.
func Large(start string) string { return fmt.Sprintf("%-1000s", start) }

// Remove returns a delete or a purge.
func Remove(kind backends.Kind, second int, key string) backends.Event {
	e := Put(second, key, "")
	e.Kind, e.Payload = kind, nil
	return e
}

// Ask runs a selector.
func Ask(l *ledger.Ledger, text string) (replies []backends.Event, err error) {
	key, parameters := selector.Split(text)
	options, err := selector.Parse(parameters, Epoch)
	if err != nil {
		return nil, err
	}
	err = l.Read(func(s *ledger.Snapshot) error {
		return query.Run(s, query.Query{KeyExpr: key, Options: options, Now: Epoch, Emit: func(e *backends.Event) error {
			replies = append(replies, e.Clone())
			return nil
		}})
	})
	return replies, err
}

// List returns the replies as "[key=payload …]", or the error.
func (n *Node) List(text string) string {
	replies, err := Ask(n.Ledger, text)
	if err != nil {
		return "error: " + err.Error()
	}
	var texts []string
	for _, e := range replies {
		texts = append(texts, fmt.Sprintf("%s=%.20s", e.Key, e.Payload))
	}
	return fmt.Sprint(texts)
}

// Expect requires that List returns want.
func (n *Node) Expect(text, want string) {
	n.t.Helper()
	if got := n.List(text); got != want {
		n.t.Fatalf("%s gave %s, want %s", text, got, want)
	}
}
