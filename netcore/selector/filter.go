package selector

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Filter keeps the samples in which a field compares with a literal.
type Filter struct {
	// Field is the path to a member of a JSON object: "a.b" is {"a", "b"}.
	// The path {"value"} also names a payload that is a bare number or string.
	Field   []string
	Op      Comparison
	Literal Literal
}

// Comparison is the operator of a Filter.
type Comparison uint8

// The comparisons. Those of two characters come first, in the order of reading.
const (
	LessOrEqual Comparison = iota
	GreaterOrEqual
	Equal
	NotEqual
	Less
	Greater
)

var comparisons = []string{"<=", ">=", "==", "!=", "<", ">"}

// String returns the operator as it is written.
func (c Comparison) String() string { return comparisons[c] }

// Holds reports whether the comparison is true of a field that is below (-1),
// equal to (0) or above (+1) the literal.
func (c Comparison) Holds(order int) bool {
	switch {
	case order < 0:
		return c == Less || c == LessOrEqual || c == NotEqual
	case order > 0:
		return c == Greater || c == GreaterOrEqual || c == NotEqual
	}
	return c == Equal || c == LessOrEqual || c == GreaterOrEqual
}

// LiteralKind is the JSON type of a Literal.
type LiteralKind uint8

// The kinds of literal. Bool and Null come with Equal and NotEqual only.
const (
	Number LiteralKind = iota
	String
	Bool
	Null
)

// Literal is the right-hand side of a Filter.
type Literal struct {
	Kind LiteralKind
	// Text is a String's content, or any other kind as it was written, which
	// lets integers beyond 2^53 be compared exactly.
	Text   string
	Number float64
	Bool   bool
}

// cutFilter splits an item at its first operator, unless that is a single "=".
func cutFilter(item string) (field string, op Comparison, literal string, ok bool) {
	at := strings.IndexAny(item, "<>=!")
	if at < 0 {
		return "", 0, "", false
	}
	for i, text := range comparisons {
		if rest, found := strings.CutPrefix(item[at:], text); found {
			return strings.TrimSpace(item[:at]), Comparison(i), strings.TrimSpace(rest), true
		}
	}
	return "", 0, "", false
}

func parseFilter(field string, op Comparison, literal string) (f Filter, err error) {
	f.Op = op
	if f.Field, err = parseField(field); err != nil {
		return Filter{}, err
	}
	f.Literal, err = parseLiteral(literal, op == Equal || op == NotEqual)
	return f, err
}

func parseField(s string) ([]string, error) {
	path := strings.Split(s, ".")
	if slices.Contains(path, "") {
		return nil, fmt.Errorf("invalid field %q: want a name, or names joined by dots", s)
	}
	return path, nil
}

// parseLiteral takes a bare word as a string in a test of equality, since a
// shell may have eaten its quotes. In an ordering it is likelier a mistyped number.
func parseLiteral(s string, equality bool) (Literal, error) {
	if s == "" {
		return Literal{}, errors.New("the value to compare with is missing")
	}
	if s[0] == '"' {
		text, ok := unquote(s)
		if !ok {
			return Literal{}, fmt.Errorf("%s is not a complete JSON string", s)
		}
		return Literal{Kind: String, Text: text}, nil
	}
	if len(s) >= 2 && s[0] == '\'' && s[len(s)-1] == '\'' {
		return Literal{Kind: String, Text: s[1 : len(s)-1]}, nil
	}
	number, err := strconv.ParseFloat(s, 64)
	switch {
	case err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) && !strings.ContainsAny(s, "xX_"):
		return Literal{Kind: Number, Text: s, Number: number}, nil
	case !equality || strings.ContainsAny(s[:1], "0123456789+-.") || strings.ContainsAny(s, `<>=!&"'`):
		return Literal{}, fmt.Errorf("%s is neither a number nor a quoted string", s)
	case s == "true" || s == "false":
		return Literal{Kind: Bool, Text: s, Bool: s == "true"}, nil
	case s == "null":
		return Literal{Kind: Null, Text: s}, nil
	}
	return Literal{Kind: String, Text: s}, nil
}
