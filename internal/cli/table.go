package cli

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/netcore"
)

// tableRows and tableBytes bound the rows that are aligned together, and so held back.
const (
	tableRows  = 1000
	tableBytes = 1 << 20
)

// table prints keys, times and values in columns. text/tabwriter would take
// longer than the node needs to find them.
type table struct {
	w      *bufio.Writer
	width  int // of the terminal, or 0
	headed bool

	text   []byte
	ends   []int  // in text, of three cells for each row
	widths [2]int // of the first two columns
}

func (t *table) Write(s *netcore.Sample) error {
	if !t.headed {
		t.headed = true
		t.addRow("KEY", "TIME", "VALUE")
	}
	when := append(make([]byte, 0, 32), '-')
	if !s.Timestamp.IsZero() {
		// Milliseconds are short enough to read, and _time and _at accept them.
		at := s.Timestamp.Time.UTC()
		when = at.AppendFormat(when[:0], time.RFC3339)
		ms := at.Nanosecond() / 1e6
		when = append(when[:len(when)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z')
	}
	value := describeValue(s)
	// A terminal gets a few lines of a long value; a pipe gets all of it.
	if room := 4 * t.width; room > 0 && utf8.RuneCountInString(value) > room {
		value = fmt.Sprintf("%.*s... (%s; --format raw prints it all)", room, value, humanize.Bytes(uint64(len(s.Payload))))
	}
	if t.addRow(printable(s.Key), string(when), value); len(t.ends) >= 3*tableRows || len(t.text) > tableBytes {
		return t.Flush()
	}
	return nil
}

func (t *table) addRow(cells ...string) {
	for i, cell := range cells {
		t.text = append(t.text, cell...)
		if t.ends = append(t.ends, len(t.text)); i < len(t.widths) {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
}

func (t *table) Flush() error {
	start := 0
	for i, end := range t.ends {
		cell := t.text[start:end]
		_, _ = t.w.Write(cell) // a bufio.Writer repeats its error
		if start = end; i%3 == 2 {
			_ = t.w.WriteByte('\n')
			continue
		}
		for range t.widths[i%3] + 2 - utf8.RuneCount(cell) {
			_ = t.w.WriteByte(' ')
		}
	}
	t.text, t.ends, t.widths = t.text[:0], t.ends[:0], [2]int{}
	return t.w.Flush()
}

// describeValue returns text that may share the payload's memory.
func describeValue(s *netcore.Sample) string {
	const shown = 16
	switch {
	case s.Kind == netcore.Delete:
		return "(deleted)"
	case utf8.Valid(s.Payload):
		return printable(binenc.Alias(s.Payload))
	}
	start := hex.EncodeToString(s.Payload[:min(shown, len(s.Payload))])
	if len(s.Payload) > shown {
		start += "..."
	}
	return "(" + humanize.Bytes(uint64(len(s.Payload))) + " of " + printable(s.Encoding.String()) + ") " + start
}
