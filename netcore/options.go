package netcore

import (
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/wire"
)

// Locality narrows traffic to the sessions of this node, or to other nodes.
type Locality = routing.Locality

// The localities.
const (
	Anywhere   = routing.Anywhere
	LocalOnly  = routing.LocalOnly
	RemoteOnly = routing.RemoteOnly
)

// Target says which queryables a query is for.
type Target = wire.Target

// The targets.
const (
	// BestMatching asks one member of each group, and of the other queryables
	// the nearest that is complete, or all if none is.
	BestMatching = wire.TargetBestMatching
	// All asks every queryable that intersects the key.
	All = wire.TargetAll
	// AllComplete asks every complete queryable that includes the key.
	AllComplete = wire.TargetAllComplete
)

// Consolidation says how the asker thins out the replies for one key.
type Consolidation = wire.Consolidation

// The consolidation modes.
const (
	// ConsolidateAuto is None if the selector has _time, and otherwise Latest.
	ConsolidateAuto = wire.ConsolidationAuto
	// ConsolidateNone delivers every reply.
	ConsolidateNone = wire.ConsolidationNone
	// ConsolidateMonotonic leaves out a reply that is older than one delivered.
	ConsolidateMonotonic = wire.ConsolidationMonotonic
	// ConsolidateLatest delivers only the newest, when the query ends.
	ConsolidateLatest = wire.ConsolidationLatest
)

// Option adjusts one call. Each says which calls it applies to; others ignore it.
type Option func(*options)

type options struct {
	sample     Sample // without its key and kind
	hasPayload bool
	locality   Locality

	target        Target
	consolidation Consolidation
	timeout       time.Duration
	idle          bool
	via           uint64
	trusts        func(*Origin) bool

	complete bool
	group    uint64
	traits   Traits
	history  bool
}

// with returns o after opts. Only a call that has options allocates.
func (o options) with(opts []Option) options {
	if len(opts) == 0 {
		return o
	}
	changed := o
	for _, apply := range opts {
		apply(&changed)
	}
	return changed
}

// WithEncoding describes the payload of a put or a get.
func WithEncoding(e Encoding) Option { return func(o *options) { o.sample.Encoding = e } }

// WithAttachment adds opaque bytes to a put, delete or get.
func WithAttachment(b []byte) Option { return func(o *options) { o.sample.Attachment = b } }

// WithTimestamp sets the timestamp of a put or delete.
func WithTimestamp(t hlc.Timestamp) Option { return func(o *options) { o.sample.Timestamp = t } }

// WithSource names the sender of a put, delete or get.
func WithSource(s Source) Option { return func(o *options) { o.sample.Source = s } }

// WithQoS says how a put, delete or get travels.
func WithQoS(q QoS) Option { return func(o *options) { o.sample.QoS = q } }

// WithPayload gives a get a body.
func WithPayload(b []byte) Option {
	return func(o *options) { o.sample.Payload, o.hasPayload = b, true }
}

// WithTarget says which queryables a get is for.
func WithTarget(t Target) Option { return func(o *options) { o.target = t } }

// WithConsolidation says how a get thins out its replies.
func WithConsolidation(c Consolidation) Option { return func(o *options) { o.consolidation = c } }

// WithTimeout bounds the whole of a get.
func WithTimeout(d time.Duration) Option { return func(o *options) { o.timeout, o.idle = d, false } }

// WithIdleTimeout bounds the wait for a get's next reply, so a stream that is
// making progress does not time out. Stock nodes on the way are given a day.
func WithIdleTimeout(d time.Duration) Option { return func(o *options) { o.timeout, o.idle = d, true } }

// WithLocality says where a put, delete or get goes, and whom a subscriber or
// queryable hears.
func WithLocality(l Locality) Option { return func(o *options) { o.locality = l } }

// WithVia sends a get through one face only, to the queryables there that are
// in no group. It is an error if none is left.
func WithVia(face uint64) Option { return func(o *options) { o.via = face } }

// WithTrust sends a get only to the neighbours and sessions that trusts accepts.
// It is for a query with other keys inside, which access control cannot see. If
// it refuses them all, the error is ErrDenied.
func WithTrust(trusts func(*Origin) bool) Option { return func(o *options) { o.trusts = trusts } }

// WithComplete says that a queryable has every value under its expression.
func WithComplete(complete bool) Option { return func(o *options) { o.complete = complete } }

// WithGroup makes a queryable one of several that hold the same data, so that a
// BestMatching query reaches just one of them, and no other queryable is hidden
// by it. The group must not be zero. Asked with ConsolidateLatest, a member must
// give each key at most once.
func WithGroup(group uint64, traits Traits) Option {
	return func(o *options) { o.group, o.traits = group, traits }
}

// WithHistory tells a liveliness subscriber of the tokens that are already alive.
func WithHistory() Option { return func(o *options) { o.history = true } }
