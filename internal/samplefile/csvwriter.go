package samplefile

import (
	"encoding/base64"
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

// kindBase64 is the kind of a put whose value CSV cannot hold as text.
const kindBase64 = "put-base64"

var plainNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// CSVWriter writes the columns key, value, timestamp, encoding and kind. It
// leaves out attachments, sources and the id of each timestamp.
type CSVWriter struct{ w *csv.Writer }

// NewCSVWriter returns a writer that buffers until Flush.
func NewCSVWriter(w io.Writer) *CSVWriter {
	c := &CSVWriter{csv.NewWriter(w)}
	_ = c.w.Write([]string{"key", "value", "timestamp", "encoding", "kind"}) // it only buffers
	return c
}

func (c *CSVWriter) Write(s *netcore.Sample) error {
	value, when, kind := binenc.Alias(s.Payload), "", "put"
	if s.Kind == netcore.Delete {
		kind = "delete"
	} else if !utf8.Valid(s.Payload) || hasControls(value) {
		value, kind = base64.StdEncoding.EncodeToString(s.Payload), kindBase64
	}
	if !s.Timestamp.IsZero() {
		when = s.Timestamp.Time.UTC().Format(time.RFC3339Nano)
	}
	return c.w.Write([]string{protectName(s.Key), neutralise(value), when, protectName(s.Encoding.String()), kind})
}

// Flush writes what is buffered.
func (c *CSVWriter) Flush() error {
	c.w.Flush()
	return c.w.Error()
}

// hasControls reports whether CSV would change a text, or a terminal obey it.
func hasControls(text string) bool {
	return samplejson.Contains(text, "\r\x00\x1b") ||
		samplejson.Contains(text, "\xc2") && strings.ContainsFunc(text, func(c rune) bool { return c >= 0x80 && unicode.IsControl(c) })
}

// escapeMark, which no key may hold, starts a key or encoding in Go's quotes.
const escapeMark = "?"

// protectName is neutralise for the cells whose spaces an import drops.
func protectName(name string) string {
	if name != strings.TrimSpace(name) || !utf8.ValidString(name) || hasControls(name) || strings.HasPrefix(name, escapeMark) {
		return escapeMark + strconv.Quote(name)
	}
	return neutralise(name)
}

func restoreName(cell string) string {
	if quoted, marked := strings.CutPrefix(cell, escapeMark); marked {
		if name, err := strconv.Unquote(quoted); err == nil {
			return name
		}
	}
	return restore(cell)
}

// looksLikeFormula is also true of a formula behind apostrophes, so that
// restore undoes neutralise for every text.
func looksLikeFormula(cell string) bool {
	cell = strings.TrimLeft(cell, "' \t\r\n")
	return cell != "" && strings.IndexByte("=+-@", cell[0]) >= 0 && !plainNumber.MatchString(cell)
}

// neutralise keeps a spreadsheet from running a cell.
func neutralise(cell string) string {
	if looksLikeFormula(cell) {
		return "'" + cell
	}
	return cell
}

func restore(cell string) string {
	if rest, marked := strings.CutPrefix(cell, "'"); marked && looksLikeFormula(rest) {
		return rest
	}
	return cell
}
