package samplefile

import (
	"fmt"
	"strings"
	"testing"
)

// A line of maxLineBytes would take gigabytes, so the edge is tried at a smaller limit.
func TestALineIsReadUpToItsLimit(t *testing.T) {
	const limit = 1 << 20
	r := NewReader(strings.NewReader(strings.Repeat("x", limit)+"\n"+strings.Repeat("x", limit+1)+"\n"), Options{})
	if line, err := r.readLine(limit); err != nil || len(line) != limit+1 {
		t.Errorf("at the limit: %d bytes, and %v", len(line), err)
	}
	if _, err := r.readLine(limit); !strings.Contains(fmt.Sprint(err), "longer than 1 MiB") {
		t.Errorf("past the limit: %v", err)
	}
}
