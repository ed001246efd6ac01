// Package filter decides which messages may cross a node's links, and how:
// access control, downsampling, QoS overwrites and size limits, with the
// meaning that zenohd's configuration gives them.
package filter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/link"
)

// Why a message was stopped.
var (
	ErrDenied      = errors.New("denied by access control")
	ErrDownsampled = errors.New("held back by a downsampling rule")
	ErrOversized   = errors.New("over the size limit of a low-pass filter")
)

// Message is a set of kinds of message.
type Message uint16

// The kinds.
const (
	Put Message = 1 << iota
	Delete
	Query
	Reply
	DeclareSubscriber
	DeclareQueryable
	LivelinessToken
	LivelinessQuery
	LivelinessSubscriber
)

// Flow is a set of directions. The zero value means both.
type Flow uint8

// The directions, as seen from this node.
const (
	Ingress Flow = 1 << iota
	Egress
)

func (f Flow) covers(direction Flow) bool { return f == 0 || f&direction != 0 }

// Config lists a node's filters. The zero value lets everything pass.
type Config struct {
	// Access is nil if there is no access control.
	Access       *Access
	Downsampling []Downsampling
	Overwrites   []Overwrite
	LowPass      []LowPass
}

// Identity is what is known of the other end of a transport.
type Identity struct {
	// ID is only claimed, never proved.
	ID    hlc.ID
	User  string
	Links []link.Info
}

// Subject selects identities. Each list that is not empty must have a match.
type Subject struct {
	IDs                                       []hlc.ID
	Users, CommonNames, Interfaces, Protocols []string
}

func (s *Subject) matches(who *Identity) bool {
	onSomeLink := func(wanted []string, has func(link.Info, string) bool) bool {
		return len(wanted) == 0 || slices.ContainsFunc(who.Links, func(l link.Info) bool {
			return slices.ContainsFunc(wanted, func(name string) bool { return name != "" && has(l, name) })
		})
	}
	return (len(s.IDs) == 0 || slices.Contains(s.IDs, who.ID)) &&
		(len(s.Users) == 0 || who.User != "" && slices.Contains(s.Users, who.User)) &&
		onSomeLink(s.CommonNames, func(l link.Info, name string) bool { return l.CommonName == name }) &&
		onSomeLink(s.Interfaces, func(l link.Info, name string) bool { return slices.Contains(l.Interfaces, name) }) &&
		onSomeLink(s.Protocols, func(l link.Info, name string) bool { return l.Protocol == name })
}

// Scope says which messages a downsampling, overwrite or low-pass item is for.
type Scope struct {
	Subject
	Flows    Flow
	Messages Message
}

func (s *Scope) covers(flow Flow, kind Message) bool {
	return s.Messages&kind != 0 && s.Flows.covers(flow)
}

// Validate checks the key expressions of every item.
func (c *Config) Validate() error {
	var exprs []string
	if c.Access != nil {
		for _, policy := range c.Access.Policies {
			for _, rule := range policy.Rules {
				exprs = append(exprs, rule.KeyExprs...)
			}
		}
	}
	for _, item := range c.Downsampling {
		for _, rate := range item.Rates {
			exprs = append(exprs, rate.KeyExpr)
		}
	}
	for _, item := range c.Overwrites {
		exprs = append(exprs, item.KeyExprs...)
	}
	for _, item := range c.LowPass {
		exprs = append(exprs, item.KeyExprs...)
	}
	for _, expr := range exprs {
		if err := keyexpr.Validate(expr); err != nil {
			return fmt.Errorf("filter: %w", err)
		}
	}
	return nil
}

func anyMatch(exprs []string, key string, relation func(expr, key string) bool) bool {
	for _, expr := range exprs {
		if relation(expr, key) {
			return true
		}
	}
	return false
}
