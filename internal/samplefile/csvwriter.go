package samplefile

import (
	"encoding/base64"
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"time"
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
	} else if !utf8.Valid(s.Payload) || samplejson.Contains(value, "\r\x00\x1b") {
		value, kind = base64.StdEncoding.EncodeToString(s.Payload), kindBase64
	}
	if !s.Timestamp.IsZero() {
		when = s.Timestamp.Time.UTC().Format(time.RFC3339Nano)
	}
	return c.w.Write([]string{neutralise(s.Key), neutralise(value), when, neutralise(s.Encoding.String()), kind})
}

// Flush writes what is buffered.
func (c *CSVWriter) Flush() error {
	c.w.Flush()
	return c.w.Error()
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
