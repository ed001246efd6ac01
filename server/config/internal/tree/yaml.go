package tree

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

type yamlReader struct {
	source string
	nodes  int
}

// ParseYAML reads the text of a YAML file with one document.
func ParseYAML(text, source string) (*Node, error) {
	var document, another yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		return nil, fmt.Errorf("%s: syntax error: %w", source, err)
	}
	if err := decoder.Decode(&another); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: there is more after the first YAML document", source)
	}
	return (&yamlReader{source: source}).convert(document.Content[0], 0)
}

func (r *yamlReader) convert(y *yaml.Node, depth int) (*Node, error) {
	n := &Node{At: Position{Source: r.source, Line: y.Line}}
	if r.nodes++; depth > maxDepth || r.nodes > maxNodes {
		return nil, fmt.Errorf("%v: more than %d levels or %d values", n.At, maxDepth, maxNodes)
	}
	switch y.Kind {
	case yaml.AliasNode:
		return r.convert(y.Alias, depth+1)
	case yaml.SequenceNode:
		n.Kind = List
		for _, child := range y.Content {
			item, err := r.convert(child, depth+1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, item)
		}
		return n, nil
	case yaml.MappingNode:
		return n, r.mapping(n, y, depth)
	}
	n.Kind, n.Text = String, y.Value
	switch y.ShortTag() {
	case "!!null":
		n.Kind, n.Text = Null, ""
	case "!!bool":
		n.Kind, n.Text = Bool, strings.ToLower(y.Value)
	case "!!int", "!!float":
		// What JSON5 would not read as a number (007, 1_000) stays text.
		if text, err := jsonNumber(y.Value, n.At); err == nil && numeral.FindString(y.Value) == y.Value {
			n.Kind, n.Text, n.Written = Number, text, y.Value
		}
	}
	return n, nil
}

func (r *yamlReader) mapping(n *Node, y *yaml.Node, depth int) error {
	n.Kind, n.Members = Object, map[string]*Node{}
	var merged []*Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		member, err := r.convert(y.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		member.At.Line = key.Line
		if key.ShortTag() == "!!merge" {
			merged = append(append(merged, member), member.Items...)
		} else if err := n.add(key.Value, member); err != nil {
			return err
		}
	}
	for _, defaults := range merged {
		for name, member := range defaults.Members {
			if n.Members[name] == nil {
				n.Members[name] = member
			}
		}
	}
	return nil
}
