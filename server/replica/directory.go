package replica

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// Group is one storage of the network, with its replicas.
type Group struct {
	// Fingerprint is the storage's Group.
	Fingerprint uint64
	KeyExpr     string
	Replicated  bool
	// Size is the number of members that the group has, reachable or not.
	Size int
	// Members are the varve replicas that can be reached now, by replica id.
	Members []Member
}

// Member is one replica.
type Member struct {
	Replica hlc.ID `json:"replica"`
	Node    hlc.ID `json:"node"`
	Storage string `json:"storage"`
	// Counts says that the replica may count in a quorum.
	Counts   bool `json:"counts,omitempty"`
	Complete bool `json:"complete,omitempty"`
	Durable  bool `json:"durable,omitempty"`
	History  bool `json:"history,omitempty"`
	ReadOnly bool `json:"read_only,omitempty"`
}

// Directory lists the varve storages that a node can reach, its own included.
// It needs no storage of its own, and sends nothing while nothing changes.
type Directory struct {
	subscriber *netcore.Subscriber
	current    atomic.Pointer[directoryState]

	mu       sync.Mutex
	listings map[string]listing // by token
}

type directoryState struct {
	groups  []Group
	changed chan struct{}
}

// WatchDirectory starts a directory.
func WatchDirectory(session *netcore.Session) (d *Directory, err error) {
	d = &Directory{listings: map[string]listing{}}
	d.current.Store(&directoryState{changed: make(chan struct{})})
	d.subscriber, err = session.Liveliness().Subscribe(netcore.DirectoryPrefix+"*", d.update, netcore.WithHistory())
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Groups returns the groups, which the caller must not change, and a channel
// that is closed once they are out of date. It takes no lock.
func (d *Directory) Groups() (groups []Group, changed <-chan struct{}) {
	state := d.current.Load()
	return state.groups, state.changed
}

// Close stops the updates.
func (d *Directory) Close() error { return d.subscriber.Close() }

func (d *Directory) update(token *netcore.Sample) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l, ok := parseListing(token.Key); ok && token.Kind == netcore.Put {
		d.listings[token.Key] = l
	} else {
		delete(d.listings, token.Key)
	}
	next := &directoryState{groups: groupsOf(slices.Collect(maps.Values(d.listings))), changed: make(chan struct{})}
	close(d.current.Swap(next).changed)
}

func groupsOf(listings []listing) (groups []Group) {
	slices.SortFunc(listings, func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.Fingerprint, b.Fingerprint), a.Replica.Compare(b.Replica))
	})
	// A replica counts only in the oldest group that anyone in reach knows of. A
	// wiped one therefore stops counting before it has itself heard of that group.
	oldest := map[uint64]hlc.Timestamp{}
	for _, l := range listings {
		if known := oldest[l.Fingerprint]; known.IsZero() || !l.Founded.IsZero() && l.Founded.Before(known) {
			oldest[l.Fingerprint] = l.Founded
		}
	}
	for _, l := range listings {
		if len(groups) == 0 || groups[len(groups)-1].Fingerprint != l.Fingerprint {
			groups = append(groups, Group{Fingerprint: l.Fingerprint, KeyExpr: l.KeyExpr, Replicated: l.Replicated})
		}
		g := &groups[len(groups)-1]
		l.Counts = l.Counts && l.Founded == oldest[l.Fingerprint]
		// A replica that changes its listing has two for a moment.
		if last := len(g.Members) - 1; last >= 0 && g.Members[last].Replica == l.Replica {
			g.Members[last].Counts = g.Members[last].Counts && l.Counts
		} else {
			g.Members = append(g.Members, l.Member)
		}
		g.Size = max(g.Size, l.Size, len(g.Members))
	}
	return groups
}
