package replica

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// indexIdleTime is about how long an unused index is kept.
const indexIdleTime = 5 * time.Second

// Replica keeps one storage aligned with its replicas. Close it before the storage.
type Replica struct {
	session *netcore.Session
	storage *storage.Storage
	store   *store
	log     *slog.Logger
	inbox   inbox
	answers answers

	ctx       context.Context
	cancel    context.CancelFunc
	stopped   chan struct{}
	forgotten chan struct{}
	status    atomic.Pointer[alignment.Status]
	declared  []io.Closer

	// The rest belongs to the goroutine of run, apart from the engine's Responder.
	engine   *alignment.Engine
	requests map[alignment.RequestID]context.CancelFunc
	listing  listing
	token    *netcore.Token
	// marked holds the zenohd replicas that routing has been told of.
	marked []hlc.ID
	once   sync.Once
}

// Start aligns a storage that has replication settings and is attached. Its
// place is nil on a local volume.
func Start(session *netcore.Session, s *storage.Storage, place Place, log *slog.Logger) (_ *Replica, err error) {
	cfg := s.Config()
	r := &Replica{
		session: session, storage: s, log: log.With("storage", cfg.Name),
		stopped: make(chan struct{}), forgotten: make(chan struct{}),
		requests: map[alignment.RequestID]context.CancelFunc{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.inbox.init()
	r.answers.init()
	r.store = &store{
		ledger: s.Ledger(), admit: s.Admit,
		write: func(job func(*ledger.Ledger) error) error { return s.Do(r.ctx, job) },
		// What is written here next must win. A clock beyond the drift limit is not followed.
		observe: func(t hlc.Timestamp) { _ = session.Node().Clock().Observe(t) },
		place:   place, log: r.log,
	}
	if r.engine, err = alignment.New(configOf(cfg, session.ID(), s.Ledger().ReplicaID(), r.log), r.store, network{r}, time.Now()); err != nil {
		r.cancel()
		return nil, err
	}
	err = errors.Join(r.declare(), r.publishStatus())
	go r.run()
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func configOf(cfg *storage.Config, node, replica hlc.ID, log *slog.Logger) alignment.Config {
	return alignment.Config{
		Profile: alignment.Profile{
			KeyExpr: cfg.KeyExpr, StripPrefix: cfg.StripPrefix, Settings: *cfg.Replication,
			TTL: cfg.TTL, PurgeOnDelete: cfg.PurgeOnDelete,
		},
		Storage: cfg.Name, Node: node, Replica: replica,
		Durable: !cfg.Volatile, History: cfg.History, HistoryAge: cfg.MaxAge, ReadOnly: cfg.ReadOnly, TombstoneAge: cfg.TombstoneAge,
		Overlaps: func(other string) bool {
			return keyexpr.Validate(other) == nil && keyexpr.Intersects(cfg.KeyExpr, other)
		},
		Logger: log,
	}
}

// declare puts the token last, so that whoever sees it can reach the rest.
func (r *Replica) declare() (err error) {
	keep := func(declared io.Closer, failure error) {
		if err = errors.Join(err, failure); failure == nil {
			r.declared = append(r.declared, declared)
		}
	}
	remote := netcore.WithLocality(netcore.RemoteOnly)
	stock, native := r.engine.Keys()
	keep(r.session.Queryable(stock, r.answerStock, remote))
	keep(r.session.Queryable(native, r.answerNative, remote))
	keep(r.session.Queryable(repairKey(r.store.ledger.ReplicaID()), r.answerRepair))
	keep(r.session.Subscribe(alignment.StockDigests, r.receive, remote))
	keep(r.session.Subscribe(alignment.Announcements, r.receive, remote))
	keep(r.session.Liveliness().Subscribe(alignment.Announcements, r.receiveToken, netcore.WithHistory()))
	keep(r.session.Liveliness().Token(r.engine.TokenKey()))
	return err
}

func (r *Replica) run() {
	defer close(r.stopped)
	due, idle := time.NewTimer(0), time.NewTicker(indexIdleTime)
	defer due.Stop()
	defer idle.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-idle.C:
			r.store.index.release()
			continue
		case <-due.C:
			r.engine.Tick(time.Now())
		case <-r.inbox.ready:
			r.inbox.drain(r.ctx)
		}
		if err := r.publishStatus(); err != nil && !errors.Is(err, netcore.ErrClosed) {
			r.log.Error("the replica could not be listed for quorums", "error", err)
		}
		due.Reset(time.Until(r.engine.Deadline()))
	}
}

// call runs a function on the engine's goroutine, and waits for it.
func (r *Replica) call(ctx context.Context, run func()) error {
	done := make(chan struct{})
	r.inbox.add(0, func() {
		defer close(done)
		run()
	})
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-r.stopped:
		return errStopped
	}
}

var errStopped = errors.New("the replica has stopped")

// publishStatus passes the engine's state on to readers, routing and directories.
func (r *Replica) publishStatus() error {
	status := r.engine.Status()
	if was := r.status.Load(); status.Behind != (was != nil && was.Behind) {
		r.markBehind(status.Behind)
	}
	r.status.Store(&status)
	var zenohds []hlc.ID
	for _, p := range status.Peers {
		if p.Standing == membership.Zenohd && p.Agreement != alignment.Unreachable {
			zenohds = append(zenohds, p.Node)
		}
	}
	r.mark(zenohds)
	if status.Standing == membership.Forgotten {
		r.once.Do(func() { close(r.forgotten) })
	}

	next := listingOf(r.session.ID(), r.storage)
	next.Counts, next.Founded, next.Size = status.Standing.Counts(), status.Group, status.Members
	if next == r.listing {
		return nil
	}
	token, err := next.declare(r.session)
	if err != nil {
		return err
	}
	old := r.token
	if r.listing, r.token = next, token; old != nil {
		return old.Close()
	}
	return nil
}

func (r *Replica) markBehind(behind bool) {
	r.session.Node().MarkBehind(r.storage.Config().KeyExpr, r.storage.Group(), behind)
}

// mark tells routing which zenohd nodes are replicas, so that a default get is
// answered by one of the group and not by each.
func (r *Replica) mark(zenohds []hlc.ID) {
	node, keyExpr := r.session.Node(), r.storage.Config().KeyExpr
	for _, id := range r.marked {
		if !slices.Contains(zenohds, id) {
			node.UnmarkGroupMember(id, keyExpr, r.storage.Group())
		}
	}
	for _, id := range zenohds {
		if !slices.Contains(r.marked, id) {
			node.MarkGroupMember(id, keyExpr, r.storage.Group())
		}
	}
	r.marked = zenohds
}

// Status is the state of a replica.
type Status struct {
	alignment.Status
	// Fingerprint names the group on the network.
	Fingerprint uint64 `json:"fingerprint,string"`
	// IntervalSeconds, Hot and Warm give the lengths of the eras.
	IntervalSeconds float64 `json:"interval_seconds"`
	Hot             int     `json:"hot"`
	Warm            int     `json:"warm"`
	// UndeliveredHistory counts the events that retention dropped before every
	// replica that keeps history had confirmed them.
	UndeliveredHistory uint64 `json:"undelivered_history"`
}

// Status never waits, and reads no data.
func (r *Replica) Status() Status {
	settings := r.storage.Config().Replication
	return Status{
		Status: *r.status.Load(), Fingerprint: r.storage.Group(),
		IntervalSeconds: settings.Interval.Seconds(), Hot: settings.Hot, Warm: settings.Warm,
		UndeliveredHistory: r.store.ledger.Undelivered(),
	}
}

// Forgotten is closed once the replica learns that its group has forgotten it.
// Its data must then be set aside.
func (r *Replica) Forgotten() <-chan struct{} { return r.forgotten }

// Forget strikes off a replica, or those of a node, and returns how many.
func (r *Replica) Forget(ctx context.Context, id hlc.ID) (int, error) {
	var (
		n   int
		err error
	)
	if failure := r.call(ctx, func() { n, err = r.engine.Forget(time.Now(), id) }); failure != nil {
		return 0, failure
	}
	return n, err
}

// Close withdraws the replica, and waits for all that it started.
func (r *Replica) Close() error {
	r.cancel()
	<-r.stopped
	if r.token != nil {
		r.declared = append(r.declared, r.token)
	}
	var errs []error
	for _, declared := range slices.Backward(r.declared) {
		if err := declared.Close(); !errors.Is(err, netcore.ErrClosed) {
			errs = append(errs, err)
		}
	}
	r.mark(nil)
	r.markBehind(false)
	r.answers.close()
	return errors.Join(errs...)
}
