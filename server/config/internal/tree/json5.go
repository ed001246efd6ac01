package tree

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The JSON5 libraries for Go keep no positions and let a repeated key replace
// the first in silence, so the grammar is read here.
var (
	blanks  = regexp.MustCompile(`^(?:[\s\v\p{Z}\x{FEFF}]+|//[^\r\n]*|/\*(?s:.*?)\*/)*`)
	word    = regexp.MustCompile(`^[\p{L}\p{Nl}$_][\p{L}\p{Nl}\p{Mn}\p{Mc}\p{Nd}\p{Pc}$]*`)
	numeral = regexp.MustCompile(`^[+-]?(?:0[xX][[:xdigit:]]+|(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)`)
	quoted  = regexp.MustCompile(`^(?:"(?:[^"\\\r\n]|\\\r\n|\\(?s:.))*"|'(?:[^'\\\r\n]|\\\r\n|\\(?s:.))*')`)
	escapes = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\x[[:xdigit:]]{2}|\\\r\n|\\(?s:.)`)
	integer = regexp.MustCompile(`^-?\d+$`)
)

type json5Parser struct {
	rest  string
	at    Position
	nodes int
}

// ParseJSON5 reads the text of a JSON5 or JSON file.
func ParseJSON5(text, source string) (*Node, error) {
	return (&json5Parser{rest: text, at: Position{Source: source, Line: 1}}).document()
}

// ParseInline reads JSON5 that came from a flag or a message, not from a file.
func ParseInline(text, source string) (*Node, error) {
	return (&json5Parser{rest: text, at: Position{Source: source}}).document()
}

func (p *json5Parser) document() (*Node, error) {
	if len(p.rest) > maxFileBytes {
		return nil, fmt.Errorf("%v is larger than %d MiB", p.at, maxFileBytes>>20)
	}
	n, err := p.value(0)
	if p.take(blanks); err == nil && p.rest != "" {
		return nil, p.want("nothing after the last closing bracket")
	}
	return n, err
}

// take consumes what pattern matches at the start of the rest.
func (p *json5Parser) take(pattern *regexp.Regexp) string {
	match := pattern.FindString(p.rest)
	p.rest = p.rest[len(match):]
	if p.at.Line > 0 {
		p.at.Line += strings.Count(match, "\n")
	}
	return match
}

func (p *json5Parser) accept(mark string) (found bool) {
	p.take(blanks)
	p.rest, found = strings.CutPrefix(p.rest, mark)
	return found
}

func (p *json5Parser) want(what string) error {
	switch {
	case p.rest == "":
		what += ", but the text ends"
	case strings.HasPrefix(p.rest, "/*"):
		what = "*/ to end this comment"
	case p.rest[0] == '#':
		what += "; comments start with //"
	case strings.HasPrefix(p.rest, "“") || strings.HasPrefix(p.rest, "‘"):
		what += "; curly quotes are not quotes here"
	}
	return fmt.Errorf("%v: syntax error: want %s", p.at, what)
}

func (p *json5Parser) value(depth int) (*Node, error) {
	p.take(blanks)
	n := &Node{At: p.at}
	if depth > maxDepth {
		return nil, fmt.Errorf("%v: nested more than %d levels deep", p.at, maxDepth)
	}
	if p.nodes++; p.nodes > maxNodes {
		return nil, fmt.Errorf("%v: more than %d values", p.at, maxNodes)
	}
	if p.accept("{") {
		n.Kind, n.Members = Object, map[string]*Node{}
		return n, p.sequence("}", func() error { return p.member(n, depth) })
	}
	if p.accept("[") {
		n.Kind = List
		return n, p.sequence("]", func() error {
			item, err := p.value(depth + 1)
			n.Items = append(n.Items, item)
			return err
		})
	}
	var err error
	if text := p.take(quoted); text != "" {
		n.Kind = String
		n.Text, err = p.unquote(text)
	} else if text := p.take(numeral); text != "" {
		n.Kind, n.Written = Number, text
		n.Text, err = jsonNumber(text, p.at)
	} else if text := word.FindString(p.rest); text == "true" || text == "false" {
		n.Kind, n.Text = Bool, p.take(word)
	} else if text == "null" {
		p.take(word)
	} else {
		err = p.want("a value (a string needs quotes at both ends, on one line)")
	}
	return n, err
}

// sequence reads elements separated by commas, with an optional last comma.
func (p *json5Parser) sequence(closing string, element func() error) error {
	for !p.accept(closing) {
		if err := element(); err != nil {
			return err
		}
		if !p.accept(",") && !strings.HasPrefix(p.rest, closing) {
			return p.want(`"," or "` + closing + `"`)
		}
	}
	return nil
}

func (p *json5Parser) member(object *Node, depth int) (err error) {
	at, name := p.at, p.take(word)
	if name == "" {
		text := p.take(quoted)
		if text == "" {
			return p.want(`a key or "}"`)
		}
		if name, err = p.unquote(text); err != nil {
			return err
		}
	}
	if !p.accept(":") {
		return p.want(`":" after the key (a key with "-" or "/" in it needs quotes)`)
	}
	member, err := p.value(depth + 1)
	if err != nil {
		return err
	}
	member.At = at
	return object.add(name, member)
}

var singleEscapes = map[string]string{
	"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\x00",
	`"`: `"`, "'": "'", `\`: `\`, "/": "/",
	"\n": "", "\r": "", "\r\n": "", "\u2028": "", "\u2029": "",
}

// unquote is stricter than JSON5 in one way: it refuses a backslash that does
// nothing, which would turn the path C:\Data into C:Data.
func (p *json5Parser) unquote(text string) (content string, err error) {
	content = escapes.ReplaceAllStringFunc(text[1:len(text)-1], func(escape string) string {
		if replacement, ok := singleEscapes[escape[1:]]; ok {
			return replacement
		}
		var units []uint16
		for _, part := range strings.Split(escape, `\`)[1:] {
			unit, failure := strconv.ParseUint(part[1:], 16, 16)
			if failure != nil {
				err = fmt.Errorf(`%v: syntax error: a string has an unknown escape; write a backslash as \\`, p.at)
			}
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
	return content, err
}

// jsonNumber rewrites a number of JSON5 as JSON has it.
func jsonNumber(text string, at Position) (string, error) {
	if integer.MatchString(text) {
		return text, nil
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.FormatInt(whole, 10), nil
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return "", fmt.Errorf("%v: the number is out of range", at)
	}
	return strconv.FormatFloat(number, 'f', -1, 64), nil
}
