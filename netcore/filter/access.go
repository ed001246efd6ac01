package filter

import (
	"slices"
	"strings"

	"github.com/varve-io/varve/netcore/keyexpr"
)

// Access is a node's access control.
type Access struct {
	// DefaultAllow lets pass what no rule speaks of.
	DefaultAllow bool
	Policies     []Policy
}

// Policy holds all the rules of one subject.
type Policy struct {
	Subject Subject
	Rules   []Rule
}

// Rule allows or denies some messages on some keys.
type Rule struct {
	Allow    bool
	Messages Message
	Flows    Flow
	KeyExprs []string
}

// Rights is what one identity may do. A nil Rights may do everything.
type Rights struct {
	DefaultAllow bool
	// Subjects has the rules of each subject that it matches, and is never empty.
	// A message passes if any one of them lets it.
	Subjects [][]Rule
}

// RightsOf returns the rights of an identity.
func (c *Config) RightsOf(who Identity) *Rights {
	if c.Access == nil {
		return nil
	}
	r := &Rights{DefaultAllow: c.Access.DefaultAllow}
	for _, policy := range c.Access.Policies {
		if policy.Subject.matches(&who) {
			r.Subjects = append(r.Subjects, policy.Rules)
		}
	}
	if r.Subjects == nil {
		if r.DefaultAllow {
			return nil
		}
		r.Subjects = [][]Rule{nil}
	}
	return r
}

// Permits reports whether a message on a valid key may pass.
//
// Zenoh applies a deny rule only to keys that the rule includes, so a wider
// expression escapes it. Here a put or delete is denied if it touches any denied
// key. A wider subscriber, queryable or query is let through, but what it would
// bring about on a denied key is not.
func (r *Rights) Permits(flow Flow, kind Message, key string) bool {
	if r == nil {
		return true
	}
	if flow == Ingress && kind&(Put|Delete) != 0 && isSetting(key) {
		key += "/**" // the write replaces all that lies below it
	}
	if !r.allows(flow, kind, key, kind&(Put|Delete) != 0) || flow == Egress && !r.mayBeTold(kind, key) {
		return false
	}
	switch {
	case flow == Egress && kind&(Put|Delete) != 0:
		return !r.Forbids(Ingress, DeclareSubscriber, key)
	case flow == Egress && kind == Query:
		return !r.Forbids(Ingress, DeclareQueryable, key)
	case flow == Egress && kind == Reply:
		return !r.Forbids(Ingress, Query, key)
	case flow == Ingress && kind == Reply:
		return !r.Forbids(Ingress, DeclareQueryable, key) && !r.Forbids(Egress, Query, key)
	}
	return true
}

// isSetting reports whether a write to key changes a node's configuration.
func isSetting(key string) bool {
	return strings.HasPrefix(key, "@/") && strings.Contains(key, "/config/") && !strings.HasSuffix(key, "**")
}

// Forbids reports whether a deny rule, and not just the default, stops a message.
func (r *Rights) Forbids(flow Flow, kind Message, key string) bool {
	return r != nil &&
		slices.ContainsFunc(r.Subjects, func(rules []Rule) bool { return applies(rules, false, flow, kind, key, keyexpr.Includes) }) &&
		!r.allows(flow, kind, key, false)
}

// MayRead reports whether the identity may ask for, and be given, every key
// under an expression.
func (r *Rights) MayRead(keyExpr string) bool {
	return r == nil || r.allows(Ingress, Query, keyExpr, true) && r.allows(Egress, Reply, keyExpr, true)
}

// MayInspect is MayRead for a report on a key of the replicas that has no stored
// key inside, and so needs no allow rule where the default is to allow.
func (r *Rights) MayInspect(key string) bool {
	return r.MayRead(key) || r.DefaultAllow && !r.Forbids(Ingress, Query, key) && !r.Forbids(Egress, Reply, key)
}

// allows is Zenoh's rule. With whole set, touching a denied key is enough to be denied.
func (r *Rights) allows(flow Flow, kind Message, key string, whole bool) bool {
	denies := keyexpr.Includes
	if whole {
		denies = keyexpr.Intersects
	}
	for _, rules := range r.Subjects {
		if applies(rules, false, flow, kind, key, denies) {
			continue
		}
		needsRule := !r.DefaultAllow || IsReplication(key) && guardsData(rules)
		if !needsRule || applies(rules, true, flow, kind, key, keyexpr.Includes) {
			return true
		}
	}
	return false
}

func applies(rules []Rule, allow bool, flow Flow, kind Message, key string, relation func(expr, key string) bool) bool {
	for i := range rules {
		if rule := &rules[i]; rule.Allow == allow && rule.Messages&kind != 0 && rule.Flows.covers(flow) && anyMatch(rule.KeyExprs, key, relation) {
			return true
		}
	}
	return false
}

// IsReplication reports whether a key is one that replicas talk on, in any
// namespace. Such messages carry other keys inside, out of the rules' sight, so
// a subject that is denied any data gets them only by an allow rule.
func IsReplication(key string) bool {
	if strings.IndexByte(key, '@') < 0 {
		return false
	}
	for chunk := range strings.SplitSeq(key, "/") {
		if chunk == "@varve" || chunk == "@zid" || chunk == "@-digest" {
			return true
		}
	}
	return false
}

func guardsData(rules []Rule) bool {
	const data = Put | Delete | Query | Reply | DeclareSubscriber | DeclareQueryable
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		// A rule that only closes the admin space protects nothing that is stored.
		return !rule.Allow && rule.Messages&data != 0 && slices.ContainsFunc(rule.KeyExprs, func(expr string) bool { return !strings.HasPrefix(expr, "@/") })
	})
}
