package keyexpr

import "strings"

// Intersects reports whether some key matches both a and b.
func Intersects(a, b string) bool {
	switch {
	case a == b:
		return true
	case !IsWild(b):
		return Includes(a, b)
	case !IsWild(a):
		return Includes(b, a)
	}
	// Verbatim chunks must pair up exactly, so the stretches between them are
	// independent.
	for a != "" || b != "" {
		stretchA, verbatimA, restA := cutVerbatim(a)
		stretchB, verbatimB, restB := cutVerbatim(b)
		if verbatimA != verbatimB || !stretchesIntersect(stretchA, stretchB) {
			return false
		}
		a, b = restA, restB
	}
	return true
}

// Includes reports whether a matches all that b does. Like Zenoh's, the test
// goes by form: "*/**" does not include "**/a".
func Includes(a, b string) bool {
	if a == b {
		return true
	}
	star := strings.IndexByte(a, '*')
	if star < 0 {
		return false
	}
	// The chunks before a's first wildcard are compared as bytes.
	if plain := strings.LastIndexByte(a[:star], '/'); plain >= 0 {
		if !strings.HasPrefix(b, a[:plain]) || len(b) > plain && b[plain] != '/' {
			return false
		}
		a, b = a[plain+1:], b[min(plain+1, len(b)):]
	}
	if a == anyChunks {
		return !isVerbatim(b) && !strings.Contains(b, "/@")
	}
	return glob(a, b, chunkIncludes)
}

// glob matches the chunks of pattern against those of text. On a mismatch
// only the latest "**" takes one more chunk: giving more to an earlier one
// cannot help, which bounds the work by the product of the lengths.
func glob(pattern, text string, matches func(p, t string) bool) bool {
	var retryPattern, retryText string
	for pattern != "" || text != "" {
		p, patternRest := first(pattern)
		if p == anyChunks {
			pattern, retryPattern, retryText = patternRest, patternRest, text
			continue
		}
		if t, textRest := first(text); p != "" && t != "" && matches(p, t) {
			pattern, text = patternRest, textRest
			continue
		}
		if retryText == "" || isVerbatim(retryText) {
			return false
		}
		_, retryText = first(retryText)
		pattern, text = retryPattern, retryText
	}
	return true
}

// cutVerbatim splits s around its first verbatim chunk, if it has one.
func cutVerbatim(s string) (before, verbatim, after string) {
	if isVerbatim(s) {
		verbatim, after = first(s)
		return "", verbatim, after
	}
	i := strings.Index(s, "/@")
	if i < 0 {
		return s, "", ""
	}
	verbatim, after = first(s[i+1:])
	return s[:i], verbatim, after
}

func stretchesIntersect(a, b string) bool {
	switch {
	case !strings.Contains(b, anyChunks):
		return glob(a, b, chunksIntersect)
	case !strings.Contains(a, anyChunks):
		return glob(b, a, chunksIntersect)
	}
	// Each side's "**" can absorb the other's middle, so only the ends matter.
	return endsIntersect(a, b, first) && endsIntersect(a, b, last)
}

// endsIntersect compares chunks from one end until either side reaches "**".
func endsIntersect(a, b string, next func(string) (chunk, rest string)) bool {
	for {
		var chunkA, chunkB string
		chunkA, a = next(a)
		chunkB, b = next(b)
		if chunkA == anyChunks || chunkB == anyChunks {
			return true
		}
		if !chunksIntersect(chunkA, chunkB) {
			return false
		}
	}
}

// chunkIncludes compares single chunks, of which only b may be "**".
func chunkIncludes(a, b string) bool {
	switch {
	case a == b:
		return true
	case isVerbatim(a) || isVerbatim(b) || b == anyChunks:
		return false
	case a == anyChunk:
		return true
	}
	// No literal piece of a can match a part of b's own wildcards.
	piece, a, wild := strings.Cut(a, anyText)
	if !wild || !strings.HasPrefix(b, piece) {
		return false
	}
	b = b[len(piece):]
	for {
		if piece, a, wild = strings.Cut(a, anyText); !wild {
			return strings.HasSuffix(b, piece)
		}
		var found bool
		if _, b, found = strings.Cut(b, piece); !found {
			return false
		}
	}
}

// chunksIntersect compares single chunks, neither of which is "**".
func chunksIntersect(a, b string) bool {
	startA, startB := strings.Index(a, anyText), strings.Index(b, anyText)
	if startA < 0 || startB < 0 || isVerbatim(a) || isVerbatim(b) {
		return chunkIncludes(a, b) || chunkIncludes(b, a)
	}
	head := min(startA, startB)
	tail := min(len(a)-strings.LastIndexByte(a, '*'), len(b)-strings.LastIndexByte(b, '*')) - 1
	return a[:head] == b[:head] && a[len(a)-tail:] == b[len(b)-tail:]
}
