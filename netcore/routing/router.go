// Package routing is the Zenoh routing core: it learns who has declared what,
// and carries samples and queries between transports and local sessions.
//
// Each neighbour and each local session is a face. Declarations fill three
// tables, of subscribers, queryables and tokens, under one lock. What they
// cause is sent under that lock, which is safe because a transport never
// blocks on a control message. Samples, queries and replies are sent with no
// lock held, along routes that are cached until the tables next change.
package routing

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// Settings are what a node's owner chooses of its routing.
type Settings struct {
	// ID is the node's Zenoh id. If zero it is the Clock's, or else random.
	ID   hlc.ID
	Mode wire.Mode
	// Clock stamps samples. Nil means a new one.
	Clock *hlc.Clock
	// Logger may be nil.
	Logger *slog.Logger

	// Timestamping stamps the puts and deletes that enter here without a
	// timestamp, or with one too far ahead of the clock.
	Timestamping bool
	// DropFutureTimestamps drops the latter instead.
	DropFutureTimestamps bool

	// QueryTimeout applies to a query that sets none.
	QueryTimeout time.Duration
	// InterestTimeout bounds the wait for a router's list of declarations.
	InterestTimeout time.Duration
	// LinkWeights sets the cost of the links to some routers. The default is 100.
	LinkWeights map[hlc.ID]uint16
	// BrokerPeers has a router relay between peers that have no link of their own.
	BrokerPeers bool

	// Filters holds access control, downsampling, QoS overwrites and size limits.
	Filters filter.Config
	Limits  Limits
}

// Config is what a Router is made from. ID, Clock and Logger must be filled in.
type Config struct {
	Settings
	Gossip Gossip
	// Changed is told, under the tables' lock, that a neighbour has come, has
	// gone, or has finished its greeting. It may be nil.
	Changed func(neighbour *Origin, state NeighbourState)
}

// NeighbourState is a stage in the life of a neighbour.
type NeighbourState uint8

// The stages. A neighbour that has no greeting to send skips Ready.
const (
	Connected NeighbourState = iota
	Ready
	Disconnected
)

// Limits bound what one neighbour or local session may ask of a Router.
type Limits struct {
	// TableBytes is the estimated memory of its declarations, interests and
	// aliases. Past it a neighbour is disconnected.
	TableBytes int
	// PendingQueries is how many of its queries may be unfinished. One more
	// gets an error reply.
	PendingQueries int
}

// DefaultLimits returns limits that lie well above real use.
func DefaultLimits() Limits { return Limits{TableBytes: 1 << 30, PendingQueries: 1 << 16} }

// Router is one node's routing core, in any of the three modes.
type Router struct {
	cfg     Config
	started time.Time
	// own holds the tokens that routing itself declares.
	own *face

	// generations count the changes that make cached routes stale.
	generations        [kinds]atomic.Uint64
	lastFace           atomic.Uint64
	hooks              atomic.Pointer[hooks]
	scratches          sync.Pool
	queries            sync.Pool
	counters           counters
	skewWarning        throttle
	keyWarning         throttle
	replicationWarning throttle

	// mu guards the rest, and all that hangs from it unless a field says otherwise.
	mu     sync.RWMutex
	tables [kinds]keyexpr.Tree[*resource]
	faces  map[*face]struct{} // neighbours only
	// outward lists the gateways and fellow peers, which hear of declarations unasked.
	outward    []*face
	interests  keyexpr.Tree[interestSet]
	everywhere interestSet // interests without a key
	claims     map[string][]*claim
	// sharesPeers is set once a peer of ours has had another router too.
	sharesPeers bool
	marks       map[string]*holder
	routers     *graph // nil unless this node is a router
	peers       *graph
}

// New returns a Router with no neighbours.
func New(cfg Config) *Router {
	r := &Router{
		cfg:        cfg,
		started:    time.Now(),
		faces:      map[*face]struct{}{},
		everywhere: interestSet{},
		claims:     map[string][]*claim{},
		marks:      map[string]*holder{},
	}
	r.own = r.newLocalFace()
	r.hooks.Store(&hooks{})
	r.scratches.New = func() any { return new(scratch) }
	r.queries.New = func() any { return &Query{router: r} }
	r.peers = newGraph(&r.cfg, cfg.Gossip.Multihop)
	if cfg.Mode == wire.Router {
		r.routers = newGraph(&r.cfg, true)
	}
	return r
}

// hooks is replaced as a whole, so that the data path reads it without a lock.
type hooks struct {
	intercepts []func(*Query) bool
	writes     *writeHook
	prefer     func(parameters string) Traits
}

func (r *Router) changeHooks(change func(*hooks)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := *r.hooks.Load()
	change(&next)
	r.hooks.Store(&next)
}

// Intercept shows take each query before it is routed. If take returns true,
// the query goes no further.
func (r *Router) Intercept(take func(*Query) bool) {
	r.changeHooks(func(h *hooks) { h.intercepts = append(h.intercepts[:len(h.intercepts):len(h.intercepts)], take) })
}

// Prefer sets the function that says which traits a query would like the
// answering member of a group to have.
func (r *Router) Prefer(wanted func(parameters string) Traits) {
	r.changeHooks(func(h *hooks) { h.prefer = wanted })
}

// now reads a monotonic clock.
func (r *Router) now() time.Duration { return time.Since(r.started) }

func (r *Router) invalidateRoutes() {
	for k := range r.generations {
		r.generations[k].Add(1)
	}
}

func (r *Router) notify(f *face, state NeighbourState) {
	if r.cfg.Changed != nil {
		r.cfg.Changed(f.origin, state)
	}
}
