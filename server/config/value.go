package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/config/internal/tree"
)

// value is one place in a document, whether or not anything is written there.
//
// The code that reads values is the schema: get records each name it is asked
// for, and a member that nobody asked for is reported as unknown afterwards.
// So ask for every key of an object, even one that this setup does not need.
//
// A reading method leaves its destination alone if the value is absent or
// null, records a problem if it is wrong, and reports whether it stored.
type value struct {
	node *tree.Node
	path string
	at   tree.Position // of the value, or of the nearest parent that exists
	*findings
}

func (v value) isSet() bool { return v.node != nil && v.node.Kind != tree.Null }

func (v value) isKind(kind tree.Kind) bool { return v.node != nil && v.node.Kind == kind }

// has reports whether v is set and of this kind. Another kind is a problem.
func (v value) has(kind tree.Kind) bool {
	if v.isSet() && v.node.Kind != kind {
		v.fail("want %v, not %v", kind, v.node.Kind)
	}
	return v.isKind(kind)
}

func (v value) child(node *tree.Node, suffix string) value {
	c := value{node: node, path: strings.TrimPrefix(v.path+suffix, "."), at: v.at, findings: v.findings}
	if node != nil {
		c.at = node.At
	}
	return c
}

// get follows member names.
func (v value) get(names ...string) value {
	for _, name := range names {
		if v.has(tree.Object) {
			v.asked(v, name)
		}
		v = v.child(v.node.Get(name), "."+name)
	}
	return v
}

// secret returns the member of that name in v's "private" object, else in v.
func (v value) secret(name string) value {
	open, private := v.get(name), v.get("private", name)
	if private.isSet() {
		return private
	}
	return open
}

// names returns the members of an object whose keys the user chooses.
func (v value) names() []string {
	if !v.has(tree.Object) {
		return nil
	}
	return v.node.Names()
}

// items returns the elements of a list.
func (v value) items() []value {
	if !v.has(tree.List) {
		return nil
	}
	items := make([]value, len(v.node.Items))
	for i, node := range v.node.Items {
		if items[i] = v.child(node, fmt.Sprintf("[%d]", i)); !items[i].isSet() {
			items[i].fail("a list must not hold null")
		}
	}
	return items
}

// required makes an absent value a problem.
func (v value) required() value {
	if !v.isSet() {
		v.fail("this key is required")
	}
	return v
}

// forMode resolves a value that may be written as {router, peer, client}.
func (v value) forMode(mode string) value {
	if !v.isKind(tree.Object) || v.node.Get("to_router") != nil || v.node.Get("to_peer") != nil {
		return v
	}
	for _, name := range []string{"router", "peer", "client"} {
		v.get(name)
	}
	return v.get(mode)
}

func (v value) text(dst *string) bool {
	ok := v.has(tree.String)
	if ok {
		*dst = v.node.Text
	}
	return ok
}

func (v value) texts(dst *[]string) bool {
	return list(v, dst, func(item value) (s string) { item.text(&s); return s })
}

// boolean also takes "true" and "false", which older zenohd files have.
func (v value) boolean(dst *bool) bool {
	quoted := v.isKind(tree.String) && (v.node.Text == "true" || v.node.Text == "false")
	ok := quoted || v.has(tree.Bool)
	if ok {
		*dst = v.node.Text == "true"
	}
	return ok
}

func (v value) number(dst *float64) bool {
	ok := v.has(tree.Number)
	if ok {
		*dst, _ = strconv.ParseFloat(v.node.Text, 64) // the tree holds valid numbers
	}
	return ok
}

// duration reads a whole number of units, zero or more.
func (v value) duration(dst *time.Duration, unit time.Duration) bool {
	var count float64
	if !v.number(&count) {
		return false
	}
	if count < 0 || count != math.Trunc(count) {
		v.fail("want a whole number that is not negative")
		return false
	}
	*dst = time.Duration(min(count, float64(math.MaxInt64/2/unit))) * unit
	return true
}

// age reads a length of time with its unit, such as "30d".
func (v value) age(dst *time.Duration) bool {
	return parsed(v.asText(), dst, func(s string) (time.Duration, error) {
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			return 0, fmt.Errorf(`%s needs a unit, such as "%[1]ss", "%[1]sh" or "%[1]sd"`, s)
		}
		d, err := selector.ParseDuration(strings.Replace(s, " ", "", 1))
		if err == nil && d == 0 {
			err = fmt.Errorf("%q would keep nothing; leave the key out for no limit", s)
		}
		return d, err
	})
}

// size reads a number of bytes, such as "20GB" or "512MiB".
func (v value) size(dst *int64) bool {
	return parsed(v.asText(), dst, func(s string) (int64, error) {
		// A comma would be dropped, which reads "1,5GB" as 15 GB.
		bytes, err := humanize.ParseBytes(s)
		if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Contains(s, ",") {
			return 0, fmt.Errorf(`invalid size %q: want one above zero, such as "1.5GB" or "512MiB"`, s)
		}
		return int64(bytes), nil
	})
}

// asText lets a number stand where a string is read.
func (v value) asText() value {
	if v.isKind(tree.Number) {
		v.node = &tree.Node{Kind: tree.String, Text: v.node.Text}
	}
	return v
}

// id reads a node's id, whose hex digits may also spell a number, as in 1e3.
func (v value) id(dst *hlc.ID) bool {
	if v.isKind(tree.Number) {
		v.node = &tree.Node{Kind: tree.String, Text: v.node.Written}
	}
	return parsed(v, dst, hlc.ParseID)
}

func (v value) keyExpr(dst *string) bool {
	return parsed(v, dst, func(s string) (string, error) { return s, keyexpr.Validate(s) })
}

func (v value) keyExprs(dst *[]string) bool {
	return list(v, dst, func(item value) (s string) { item.keyExpr(&s); return s })
}

// secretNames are the members that are never shown.
var secretNames = []string{"private", "username", "password", "token", "org_id", "access_key", "secret_key", "tls", "url"}

// shown returns the value as JSON that is fit for the admin space.
func (v value) shown() json.RawMessage { return v.node.JSON(secretNames...) }

// integer reads a whole number from least to most.
func integer[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint32](v value, dst *T, least, most T) bool {
	if !v.has(tree.Number) {
		return false
	}
	n, err := strconv.ParseInt(v.node.Text, 10, 64)
	if err != nil || n < int64(least) || n > int64(most) {
		v.fail("want a whole number from %d to %d", least, most)
		return false
	}
	*dst = T(n)
	return true
}

// parsed reads a string through parse, whose error is shown.
func parsed[T any](v value, dst *T, parse func(string) (T, error)) bool {
	var s string
	if !v.text(&s) {
		return false
	}
	result, err := parse(s)
	if err != nil {
		v.fail("%v", err)
		return false
	}
	*dst = result
	return true
}

// choice reads one of the names of choices.
func choice[T any](v value, dst *T, choices map[string]T) bool {
	return parsed(v, dst, func(s string) (T, error) {
		result, ok := choices[s]
		if !ok {
			return result, fmt.Errorf("%q is not one of %s", s, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return result, nil
	})
}

// list reads each element of a list through read.
func list[T any](v value, dst *[]T, read func(item value) T) bool {
	if !v.has(tree.List) {
		return false
	}
	*dst = make([]T, 0, len(v.node.Items))
	for _, item := range v.items() {
		*dst = append(*dst, read(item))
	}
	return true
}
