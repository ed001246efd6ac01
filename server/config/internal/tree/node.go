// Package tree reads JSON5 and YAML into one kind of document, in which every
// value remembers where it was written.
//
// No error of this package quotes a value, since it may be a secret.
package tree

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const (
	// maxDepth bounds the nesting of a document.
	maxDepth = 64
	// maxNodes bounds its values, with YAML's aliases expanded.
	maxNodes = 1 << 18
)

// Kind is the JSON type of a Node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

// String names the kind for a message.
func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// Position is a file and line, or a flag.
type Position struct {
	Source string
	Line   int // 0 if the source has no lines
}

// String returns "source:line".
func (p Position) String() string {
	if p.Line == 0 {
		return p.Source
	}
	return fmt.Sprintf("%s:%d", p.Source, p.Line)
}

// Node is one value. It is never changed once built: edits return a copy.
type Node struct {
	Kind Kind
	// Text is a String's content, or a Bool or Number as JSON writes it.
	Text string
	// Written is a Number as its source has it.
	Written string
	Items   []*Node
	Members map[string]*Node
	At      Position
}

// From turns a Go value that JSON can encode into a Node.
func From(value any, source string) *Node {
	text, err := json.Marshal(value)
	if err == nil {
		var n *Node
		if n, err = ParseInline(string(text), source); err == nil {
			return n
		}
	}
	panic(err)
}

// Names returns the names of an object's members, sorted.
func (n *Node) Names() []string { return slices.Sorted(maps.Keys(n.Members)) }

// Get follows a path of member names, and returns nil if it leads nowhere.
func (n *Node) Get(path ...string) *Node {
	for _, name := range path {
		if n == nil {
			break
		}
		n = n.Members[name]
	}
	return n
}

// With returns a copy of n that has value at path, or nothing there if value
// is nil. A step that is missing or no object becomes one.
func (n *Node) With(path []string, value *Node) *Node {
	switch {
	case len(path) == 0:
		return value
	case value == nil && n.Get(path...) == nil:
		return n
	}
	edited := &Node{Kind: Object, Members: map[string]*Node{}}
	if n != nil && n.Kind == Object {
		edited.At = n.At
		maps.Copy(edited.Members, n.Members)
	} else {
		edited.At = value.At
	}
	if child := n.Get(path[0]).With(path[1:], value); child != nil {
		edited.Members[path[0]] = child
	} else {
		delete(edited.Members, path[0])
	}
	return edited
}

// JSON encodes n without the members, at any depth, that have a hidden name.
func (n *Node) JSON(hidden ...string) json.RawMessage {
	text, _ := json.Marshal(n.plain(hidden)) // plain returns only what encodes
	return text
}

func (n *Node) plain(hidden []string) any {
	if n == nil {
		return nil
	}
	switch n.Kind {
	case Bool, Number:
		return json.RawMessage(n.Text)
	case String:
		return n.Text
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.plain(hidden)
		}
		return items
	case Object:
		members := map[string]any{}
		for name, member := range n.Members {
			if !slices.Contains(hidden, name) {
				members[name] = member.plain(hidden)
			}
		}
		return members
	default:
		return nil
	}
}

// add refuses a repeated name: dropping either copy might drop a safeguard.
func (n *Node) add(name string, member *Node) error {
	if first, repeated := n.Members[name]; repeated {
		return fmt.Errorf("%v: the key %q is given twice (first at %v)", member.At, name, first.At)
	}
	n.Members[name] = member
	return nil
}
