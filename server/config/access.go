package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
)

var permissions = map[string]bool{"allow": true, "deny": false}

// readAccess returns nil unless access control is enabled.
func readAccess(v value) *filter.Access {
	access, enabled := new(filter.Access), false
	v.get("enabled").boolean(&enabled)
	choice(v.get("default_permission"), &access.DefaultAllow, permissions)
	rules := byID(v.get("rules"), readRule)
	subjects := byID(v.get("subjects"), readSubject)

	granted := map[string][]filter.Rule{}
	for _, policy := range v.get("policies").items() {
		policy.get("id").text(new(string))
		var listed []filter.Rule
		for _, id := range references(policy.get("rules"), rules) {
			listed = append(listed, rules[id])
		}
		for _, id := range references(policy.get("subjects"), subjects) {
			granted[id] = append(granted[id], listed...)
		}
	}
	// A subject that no policy names still counts: it gets the default.
	for _, id := range slices.Sorted(maps.Keys(subjects)) {
		access.Policies = append(access.Policies, filter.Policy{Subject: subjects[id], Rules: granted[id]})
	}
	if !enabled {
		if len(rules) > 0 && !v.get("enabled").isSet() {
			v.fail("there are rules, and zenohd would ignore them all: add enabled: true to apply them, or enabled: false")
		}
		return nil
	}
	if len(rules) > 0 && len(granted) == 0 {
		v.get("policies").fail("no policy applies the rules to a subject")
	}
	return access
}

// byID reads a list whose items have unique ids.
func byID[T any](v value, read func(value) T) map[string]T {
	found := map[string]T{}
	for _, item := range v.items() {
		var id string
		if field := item.get("id").required(); field.text(&id) {
			if _, taken := found[id]; taken {
				field.fail("the id %q is used twice", id)
			}
		}
		found[id] = read(item)
	}
	return found
}

func references[T any](v value, known map[string]T) (ids []string) {
	for _, item := range v.required().filled().items() {
		var id string
		if _, exists := known[item.node.Text]; item.text(&id) && !exists {
			item.fail("%q is not one of the ids %s", id, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		ids = append(ids, id)
	}
	return ids
}

func readRule(v value) (r filter.Rule) {
	messages := map[string]filter.Message{
		"declare_subscriber": filter.DeclareSubscriber, "declare_queryable": filter.DeclareQueryable,
		"liveliness_token": filter.LivelinessToken, "liveliness_query": filter.LivelinessQuery,
		"declare_liveliness_subscriber": filter.LivelinessSubscriber,
	}
	maps.Copy(messages, dataMessages)
	r.Flows, r.Messages = bits(v.get("flows"), flows), bits(v.get("messages").required(), messages)
	choice(v.get("permission").required(), &r.Allow, permissions)
	v.get("key_exprs").required().filled().keyExprs(&r.KeyExprs)
	return r
}

func readSubject(v value) (s filter.Subject) {
	readLinks(v, &s)
	readIDs(v.get("zids"), &s)
	v.get("usernames").filled().texts(&s.Users)
	v.get("cert_common_names").filled().texts(&s.CommonNames)
	return s
}

func readIDs(v value, s *filter.Subject) {
	list(v.filled(), &s.IDs, func(item value) (id hlc.ID) { item.id(&id); return id })
}
