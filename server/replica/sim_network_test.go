package replica

import (
	"bytes"
	"container/heap"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// world runs real engines on real ledgers, in virtual time, on a network and
// disks that fail as a seed decides.
type world struct {
	random *rand.Rand
	now    time.Time
	agenda agenda
	queued int
	nodes  []*node

	// loss is the share of messages that vanish, and delay their longest way.
	loss  float64
	delay time.Duration
	// stock hides varve's dialect, so that replicas take each other for zenohd.
	stock  bool
	limits alignment.Limits
	index  indexLimits
	// tamper plants a bug.
	tamper func(*node, alignment.Store) alignment.Store
	// damage, if set, changes messages on their way.
	damage func([]byte) []byte
	// watch sees a node after each input.
	watch func(*node)

	bytes, largest, queries int
}

var simStart = time.Unix(1_790_000_000, 0)

func newWorld(seed uint64) *world {
	return &world{random: rand.New(rand.NewPCG(seed, 0)), now: simStart, delay: time.Millisecond}
}

type appointment struct {
	at    time.Time
	order int
	run   func()
}

type agenda []appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(appointment)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || a[i].at.Equal(a[j].at) && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(d time.Duration, run func()) {
	w.queued++
	heap.Push(&w.agenda, appointment{w.now.Add(d), w.queued, run})
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.agenda) > 0 && !w.agenda[0].at.After(end) {
		next := heap.Pop(&w.agenda).(appointment)
		w.now = next.at
		next.run()
	}
	w.now = end
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

// disk keeps what was last synced.
type disk struct {
	*memory.Map
	synced *memory.Map
}

func (d *disk) Sync() error {
	d.synced = d.Clone()
	return nil
}

type node struct {
	*world
	id, replica hlc.ID
	config      storage.Config
	skew        time.Duration
	// side tells which nodes can talk: those on the same one.
	side int
	// limit, if set, is the largest payload that the node's volume can hold.
	limit int
	// heritage is what its place held when it was rebuilt from that.
	heritage []byte
	born     time.Time

	disk   *disk
	ledger *ledger.Ledger
	engine *alignment.Engine // nil while down
	wake   time.Time
}

func (w *world) add(config storage.Config) *node {
	n := &node{world: w, id: hlc.ID{byte(len(w.nodes) + 1)}, config: config}
	n.wipe()
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) clock() time.Time { return n.now.Add(n.skew) }

func (n *node) wipe() {
	n.disk, n.replica = &disk{synced: memory.NewMap()}, hlc.ID{n.id[0], byte(n.random.Uint32()), byte(n.random.Uint32()), n.replica[3] + 1}
	n.heritage, n.born = nil, n.clock()
	n.mount()
}

func (n *node) Heritage() ([]byte, error) { return n.heritage, nil }
func (n *node) SetHeritage([]byte)        {}

// upload copies the node's data as a bucket would hold it now. The result puts
// the node in the state of a new one that was rebuilt from that bucket.
func (n *node) upload() (rebuild func()) {
	heritage, data := must.Get(Heritage(n.ledger)), n.disk.Clone()
	tx := must.Get(ordered.New(data).Begin())
	for entry, err := range tx.Index([]byte{0}, []byte{0xff}) {
		tx.DropIndex(must.Get(entry, err).Key)
	}
	must.Do(tx.Commit())
	return func() {
		n.wipe()
		n.heritage, n.disk.synced = heritage, data
		n.mount()
	}
}

// mount opens what was synced.
func (n *node) mount() {
	n.disk.Map = n.disk.synced.Clone()
	n.ledger = must.Get(ledger.Open(ordered.New(n.disk), n.config.LedgerSettings()))
}

func (n *node) newStore() *store {
	s := &store{ledger: n.ledger, observe: func(hlc.Timestamp) {}, place: n, log: slog.New(slog.DiscardHandler)}
	s.index.limits = n.index
	s.admit = n.admit
	s.write = func(job func(*ledger.Ledger) error) error {
		err := job(n.ledger)
		n.maintain()
		return errors.Join(err, n.disk.Sync())
	}
	return s
}

func (n *node) maintain() {
	for must.Get(n.ledger.Maintain(hlc.FromTime(n.clock()))) {
	}
}

func (n *node) start() {
	cfg := configOf(&n.config, n.id, n.replica, nil)
	cfg.Limits = n.limits
	var s alignment.Store = n.newStore()
	if n.tamper != nil {
		s = n.tamper(n, s)
	}
	n.rewire(func() { n.engine, n.wake = must.Get(alignment.New(cfg, s, n, n.clock())), time.Time{} })
	n.step(n.engine, func(e *alignment.Engine) { e.Tick(n.clock()) })
}

func (n *node) crash() {
	n.rewire(func() { n.engine = nil })
	n.mount()
}

func (n *node) move(side int) { n.rewire(func() { n.side = side }) }

func (n *node) reaches(other *node) bool {
	return n != other && n.engine != nil && other.engine != nil && n.side == other.side
}

// rewire makes a change, and tells of the tokens that come and go with it.
func (n *node) rewire(change func()) {
	before, key := make([]bool, len(n.nodes)), ""
	for i, other := range n.nodes {
		if before[i] = n.reaches(other); before[i] {
			key = n.engine.TokenKey()
		}
	}
	if change(); n.engine != nil {
		key = n.engine.TokenKey()
	}
	for i, other := range n.nodes {
		if alive := n.reaches(other); alive != before[i] && !n.stock {
			other.soon(0, func(e *alignment.Engine) { e.Token(other.clock(), key, alive) })
			theirs := other.engine.TokenKey()
			n.soon(0, func(e *alignment.Engine) { e.Token(n.clock(), theirs, alive) })
		}
	}
}

// soon gives an input to the engine that runs now, if it still does by then.
func (n *node) soon(d time.Duration, input func(*alignment.Engine)) {
	engine := n.engine
	n.after(d, func() { n.step(engine, input) })
}

func (n *node) step(engine *alignment.Engine, input func(*alignment.Engine)) {
	if engine == nil || engine != n.engine {
		return
	}
	input(engine)
	if n.watch != nil {
		n.watch(n)
	}
	if deadline := engine.Deadline(); n.wake.IsZero() || deadline.Before(n.wake) {
		n.wake = deadline
		n.soon(max(deadline.Sub(n.clock()), time.Microsecond), func(e *alignment.Engine) {
			if n.wake.Equal(deadline) {
				n.wake = time.Time{}
				n.maintain()
				e.Tick(n.clock())
			}
		})
	}
}

// carries counts a message, and reports whether it gets through.
func (n *node) carries(to *node, m alignment.Message) bool {
	if !n.reaches(to) {
		return false
	}
	size := len(m.Payload) + len(m.Attachment)
	n.bytes, n.largest = n.bytes+size, max(n.largest, size)
	return n.random.Float64() >= n.loss
}

func (n *node) Publish(key string, m alignment.Message) {
	if n.stock == strings.HasPrefix(key, "@varve/") {
		return // varve replicas ignore each other's stock digests
	}
	m.Attachment = nil
	for _, to := range n.nodes {
		if n.carries(to, m) {
			to.soon(n.upTo(n.delay), func(e *alignment.Engine) { e.Receive(to.clock(), key, n.delivered(m)) })
		}
	}
}

func (n *node) Cancel(alignment.RequestID) {}

var errTimeout = errors.New("timeout")

func (n *node) Ask(request alignment.Request) {
	engine := n.engine
	finish := func(d time.Duration, err error) {
		n.after(d, func() { n.step(engine, func(e *alignment.Engine) { e.Finish(n.clock(), request.ID, err) }) })
	}
	for _, to := range n.nodes {
		if !n.reaches(to) {
			continue
		}
		if stock, native := to.engine.Keys(); request.Key != stock && request.Key != native {
			continue
		}
		n.queries++
		n.after(n.upTo(n.delay), func() {
			replies, arrived := n.exchange(to, request)
			way := n.upTo(n.delay)
			for _, m := range replies {
				n.after(way, func() { n.step(engine, func(e *alignment.Engine) { e.Reply(n.clock(), request.ID, n.delivered(m)) }) })
			}
			if arrived {
				finish(way, nil)
			} else {
				finish(way+n.upTo(2*time.Second), errTimeout)
			}
		})
		return
	}
	finish(0, nil)
}

// exchange returns the replies that get through, and whether all did.
func (n *node) exchange(to *node, request alignment.Request) (replies []alignment.Message, whole bool) {
	whole = n.carries(to, request.Message)
	send := func(m alignment.Message) error {
		if whole = whole && to.carries(n, m); whole {
			m.Payload, m.Attachment = bytes.Clone(m.Payload), bytes.Clone(m.Attachment)
			replies = append(replies, m)
		}
		return nil
	}
	var err error
	switch query := n.delivered(request.Message); {
	case !whole:
	case n.stock:
		err = to.engine.AnswerStock(to.clock(), query, send)
	default:
		if query, err = to.engine.AnswerNative(query); err == nil {
			err = send(query)
		}
	}
	if n.damage == nil {
		must.Do(err)
	}
	return replies, whole && err == nil
}

func (w *world) delivered(m alignment.Message) alignment.Message {
	if w.damage != nil {
		m.Payload, m.Attachment = w.damage(m.Payload), w.damage(m.Attachment)
	}
	return m
}

// apply writes as a live sample does, without a sync.
func (n *node) apply(events ...backends.Event) {
	must.Get(n.ledger.Apply(append([]backends.Event(nil), events...)))
}

func (n *node) admit(e *backends.Event) error {
	if n.limit > 0 && len(e.Payload) > n.limit {
		return backends.ErrTooLarge
	}
	return n.ledger.Admit(e, hlc.FromTime(n.clock()))
}

// offer is apply for an event that the node may refuse.
func (n *node) offer(e backends.Event) bool {
	if n.admit(&e) != nil {
		return false
	}
	n.apply(e)
	return true
}

// vouches reports whether the node would answer for a key in a quorum.
func (n *node) vouches(key string, history bool) bool {
	return n.ledger.Read(func(s *ledger.Snapshot) error { return s.Vouch(key, "", history) }) == nil
}

// at returns the value that a key had, unless the history does not reach there.
func (n *node) at(key string, t hlc.Time) (value string, known bool) {
	must.Do(n.ledger.Read(func(s *ledger.Snapshot) error {
		record := must.Get(n.ledger.Get(key, backends.Values, new(backends.Scratch)))
		if known = must.Get(s.Reach(t)) == t; known && record != nil {
			if e := must.Get(s.At(record, t)); e != nil && e.Kind == backends.Put {
				value = strings.TrimSpace(string(e.Payload))
			}
		}
		return nil
	}))
	return value, known
}
