package testkit

import (
	"cmp"
	"slices"
	"time"
)

type arguments = map[string]any

// Put publishes text.
func (s *Stock) Put(key, value string) {
	s.t.Helper()
	s.Send(Sample{Key: key, Payload: []byte(value), Encoding: "text/plain"})
}

// Delete publishes a delete.
func (s *Stock) Delete(key string) {
	s.t.Helper()
	s.Send(Sample{Key: key, Delete: true})
}

// Send publishes samples, one right after the other.
func (s *Stock) Send(samples ...Sample) {
	s.t.Helper()
	s.call("send", arguments{"samples": samples}, nil)
}

// Get returns the replies to a default get.
func (s *Stock) Get(selector string) []Reply {
	s.t.Helper()
	return s.Query(Query{Selector: selector})
}

// List returns the replies to a default get as sorted text; see Reply.String.
func (s *Stock) List(selector string) []string {
	s.t.Helper()
	texts := Strings(s.Get(selector))
	slices.Sort(texts)
	return texts
}

// Query returns the replies to q in order of arrival. Queries from several
// goroutines are open at the same time.
func (s *Stock) Query(q Query) (replies []Reply) {
	s.t.Helper()
	q.Timeout = cmp.Or(q.Timeout, Patience)
	s.call("get", q, &replies)
	return replies
}

// Sync returns once the node's router has handled what was sent and declared
// before, unless that had a priority below the default.
func (s *Stock) Sync() {
	s.t.Helper()
	s.Get("@testkit/nobody")
}

// Entity is something that a stock node has declared.
type Entity struct {
	node *Stock
	id   int
}

// Undeclare withdraws the entity.
func (e Entity) Undeclare() {
	e.node.t.Helper()
	e.node.call("undeclare", arguments{"entity": e.id}, nil)
}

func declare(s *Stock, op string, args any) Entity {
	s.t.Helper()
	return Entity{s, s.call(op, args, nil)}
}

func declareStream[T any](s *Stock, op string, args any) *Stream[T] {
	s.t.Helper()
	stream := new(Stream[T])
	stream.Entity = Entity{s, s.call(op, args, nil, stream.add)}
	return stream
}

// Subscribe declares a subscriber.
func (s *Stock) Subscribe(keyExpr string) *Stream[Sample] {
	s.t.Helper()
	return declareStream[Sample](s, "subscribe", arguments{"key": keyExpr})
}

// Queryable describes a queryable that gives every query the same answer.
type Queryable struct {
	Key      string `json:"key"`
	Complete bool   `json:"complete"`
	// Replies are sent where their key intersects the query's. An empty key
	// stands for the query's.
	Replies []Reply `json:"replies,omitzero"`
	// Delay passes before the replies.
	Delay time.Duration `json:"delay"`
}

// Answer declares a queryable. The stream holds the queries that reach it.
func (s *Stock) Answer(q Queryable) *Stream[Query] {
	s.t.Helper()
	return declareStream[Query](s, "answer", q)
}

// Matcher is a publisher or querier, which knows whether anyone listens.
type Matcher struct{ Entity }

// Matching returns the matching status.
func (m Matcher) Matching() (matching bool) {
	m.node.t.Helper()
	m.node.call("matching", arguments{"entity": m.id}, &matching)
	return matching
}

// AwaitMatching waits until the matching status is want.
func (m Matcher) AwaitMatching(want bool) {
	m.node.t.Helper()
	EventuallyEqual(m.node.t, want, m.Matching)
}

// WatchMatching declares a matching listener.
func (m Matcher) WatchMatching() *Stream[bool] {
	m.node.t.Helper()
	return declareStream[bool](m.node, "watch_matching", arguments{"entity": m.id})
}

// Publisher is a declared publisher.
type Publisher struct{ Matcher }

// PublisherOptions are the settings of a publisher.
type PublisherOptions struct {
	QoS
	BestEffort bool `json:"best_effort,omitzero"`
}

// Publisher declares a publisher.
func (s *Stock) Publisher(key string, options PublisherOptions) Publisher {
	s.t.Helper()
	return Publisher{Matcher{declare(s, "publisher", arguments{"key": key, "options": options})}}
}

// Put publishes each value.
func (p Publisher) Put(values ...string) {
	p.node.t.Helper()
	samples := make([]Sample, len(values))
	for i, value := range values {
		samples[i].Payload = []byte(value)
	}
	p.Send(samples...)
}

// Send publishes samples, with the publisher's key and QoS.
func (p Publisher) Send(samples ...Sample) {
	p.node.t.Helper()
	p.node.call("publish", arguments{"entity": p.id, "samples": samples}, nil)
}

// Querier is a declared querier.
type Querier struct{ Matcher }

// Querier declares a querier with the key, target, consolidation, timeout and
// QoS of q.
func (s *Stock) Querier(q Query) Querier {
	s.t.Helper()
	q.Timeout = cmp.Or(q.Timeout, Patience)
	return Querier{Matcher{declare(s, "querier", q)}}
}

// Get returns the replies to a query with these parameters.
func (q Querier) Get(parameters string) (replies []Reply) {
	q.node.t.Helper()
	q.node.call("querier_get", arguments{"entity": q.id, "parameters": parameters}, &replies)
	return replies
}

// Token declares a liveliness token.
func (s *Stock) Token(key string) Entity {
	s.t.Helper()
	return declare(s, "token", arguments{"key": key})
}

// WatchTokens declares a liveliness subscriber. A token that goes is a delete.
func (s *Stock) WatchTokens(keyExpr string, history bool) *Stream[Sample] {
	s.t.Helper()
	return declareStream[Sample](s, "watch_tokens", arguments{"key": keyExpr, "history": history})
}

// Tokens returns the sorted keys that a liveliness get finds. It is never nil.
func (s *Stock) Tokens(keyExpr string) (keys []string) {
	s.t.Helper()
	s.call("tokens", arguments{"key": keyExpr, "timeout": Patience}, &keys)
	return keys
}
