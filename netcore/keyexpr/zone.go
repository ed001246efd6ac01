package keyexpr

import "strings"

// Zone is a set of keys that all intersect the same expressions of a tree:
// those that start with its text, and go on with no wildcard or verbatim chunk.
// One search serves them all, however many they are.
type Zone string

// Contains reports whether s is a valid key in the zone.
func (z Zone) Contains(s string) bool {
	rest, under := strings.CutPrefix(s, string(z))
	return under && isPlain(rest) && len(s) <= MaxLen && strings.IndexByte(rest, '@') < 0
}

// ZoneOf returns a zone that contains a valid key, and shares its bytes. It
// finds one where the expressions on the key's way are wild only in a last "**".
func (t *Tree[V]) ZoneOf(key string) (z Zone, found bool) {
	for n, rest := &t.root, key; rest != ""; {
		if n != nil && (n.patterns != nil || n.one != nil || n.many != nil && !n.many.endsPlainKeys()) {
			break
		}
		if n == nil || n.literal == nil {
			z = Zone(key[:len(key)-len(rest)])
			return z, z.Contains(key) && !strings.ContainsAny(string(z), "*@")
		}
		var chunk string
		chunk, rest = first(rest)
		n = n.literal[chunk]
	}
	return "", false
}

// endsPlainKeys reports whether only verbatim chunks follow n.
func (n *node[V]) endsPlainKeys() bool {
	for chunk := range n.literal {
		if !isVerbatim(chunk) {
			return false
		}
	}
	return !n.hasWildChild()
}
