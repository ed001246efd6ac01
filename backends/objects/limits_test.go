package objects

import (
	"strings"
	"testing"
)

func TestOnlyKeysWithinTheLimitsHavePlainNames(t *testing.T) {
	for limit, key := range map[int]func(n int) string{
		maxChunkBytes: func(n int) string { return strings.Repeat("k", n) },
		maxDepth:      func(n int) string { return strings.Repeat("k/", n-1) + "k" },
		maxNameBytes:  func(n int) string { return strings.Repeat(strings.Repeat("k", 99)+"/", 7) + strings.Repeat("k", n-700) },
	} {
		_, at := new(Archive).plainName(key(limit))
		if _, past := new(Archive).plainName(key(limit + 1)); !at || past {
			t.Errorf("plain at %d: %v, and past it: %v", limit, at, past)
		}
	}
}
