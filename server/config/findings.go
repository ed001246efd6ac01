package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/varve-io/varve/server/config/internal/tree"
)

// oldForms gives, for each key that Zenoh had before 1.0, what replaced it.
var oldForms = map[string]string{
	"plugins_search_dirs":      "plugins_loading.search_dirs",
	"replica_config":           "replication, with interval, sub_intervals, hot, warm and propagation_delay",
	"publication_interval":     "interval",
	"delta":                    "sub_intervals",
	"add_timestamp":            "timestamping.enabled",
	"peers":                    "connect.endpoints",
	"listeners":                "listen.endpoints",
	"server_private_key":       "listen_private_key",
	"server_certificate":       "listen_certificate",
	"client_private_key":       "connect_private_key",
	"client_certificate":       "connect_certificate",
	"client_auth":              "enable_mtls",
	"server_name_verification": "verify_name_on_connect",
	"backoff":                  "batching.time_limit",
	"actions":                  "messages",
}

// findings collect what reading one document brought up, so that all of its
// faults are reported together.
type findings struct {
	problems       []problem
	notices, hints []string
	// inert lists the paths of the keys that have no effect.
	inert []string
	// objects holds every object that was asked for a member. The others are
	// free-form.
	objects map[*tree.Node]*askedObject
}

type problem struct {
	at   tree.Position
	text string
}

type askedObject struct {
	value value
	names []string
}

func newDocument(root *tree.Node) value {
	return value{node: root, at: root.At, findings: &findings{objects: map[*tree.Node]*askedObject{}}}
}

func (f *findings) asked(object value, name string) {
	if f.objects[object.node] == nil {
		f.objects[object.node] = &askedObject{value: object}
	}
	known := f.objects[object.node]
	known.names = append(known.names, name)
}

// fail records a problem that stops the start.
func (v value) fail(format string, args ...any) {
	p := problem{at: v.at, text: v.path + ": " + fmt.Sprintf(format, args...)}
	if !slices.Contains(v.problems, p) {
		v.problems = append(v.problems, p)
	}
}

// notice records something that the user should hear once.
func (v value) notice(format string, args ...any) {
	if text := v.path + ": " + fmt.Sprintf(format, args...); !slices.Contains(v.notices, text) {
		v.notices = append(v.notices, text)
	}
}

// hint explains a default.
func (v value) hint(format string, args ...any) {
	v.hints = append(v.hints, fmt.Sprintf(format, args...))
}

// noEffect accepts these members of v, and names the ones that are set.
func (v value) noEffect(names ...string) {
	for _, name := range names {
		if member := v.get(name); member.isSet() && !slices.Contains(v.inert, member.path) {
			v.inert = append(v.inert, member.path)
		}
	}
}

// opaque accepts whatever other members v has.
func (v value) opaque() { delete(v.objects, v.node) }

// conclude returns the notices, and every problem as one error.
func (f *findings) conclude() (notices []string, err error) {
	for _, object := range f.objects {
		object.reportUnknown()
	}
	slices.SortFunc(f.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.at.Source, b.at.Source), cmp.Compare(a.at.Line, b.at.Line), cmp.Compare(a.text, b.text))
	})
	var all []error
	for _, p := range f.problems {
		all = append(all, fmt.Errorf("%v: %s", p.at, p.text))
	}
	if len(f.inert) > 0 {
		f.notices = append(f.notices, "these settings have no effect in varve: "+strings.Join(f.inert, ", "))
	}
	return f.notices, errors.Join(all...)
}

func (o *askedObject) reportUnknown() {
	for _, name := range o.value.node.Names() {
		if slices.Contains(o.names, name) {
			continue
		}
		member := o.value.child(o.value.node.Get(name), "."+name)
		if replacement, old := oldForms[name]; old {
			member.fail("this key is from before Zenoh 1.0; it is now %s", replacement)
		} else {
			member.fail("unknown key; the nearest known one is %q", nearest(name, o.names))
		}
	}
}

func nearest(name string, known []string) string {
	distance := func(other string) int { return levenshtein.ComputeDistance(strings.ToLower(name), other) }
	return slices.MinFunc(known, func(a, b string) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a, b)) })
}
