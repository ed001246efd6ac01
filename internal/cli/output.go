package cli

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

const (
	// tableRows is how many rows are aligned together, and so held back.
	tableRows = 1000
	// tableTime is short enough to read, and is accepted by _time and _at.
	tableTime = "2006-01-02T15:04:05.000Z"
)

// output writes samples in one format. They are borrowed.
type output interface {
	Write(s *netcore.Sample) error
	// Flush writes all that is held back. More samples may follow.
	Flush() error
}

func newOutput(w io.Writer, format string, live bool) output {
	buffered := bufio.NewWriterSize(w, 64<<10)
	switch format {
	case "jsonl":
		return &jsonLines{buffered}
	case "csv":
		return samplefile.NewCSVWriter(w)
	case "raw":
		return &raw{Writer: buffered, endLines: live || terminalWidth(w) > 0}
	case "plot":
		return &plot{w: w, width: terminalWidth(w)}
	}
	return &table{buffered: buffered, columns: tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0), width: terminalWidth(w), headed: live}
}

type jsonLines struct{ w *bufio.Writer }

func (j *jsonLines) Flush() error { return j.w.Flush() }

func (j *jsonLines) Write(s *netcore.Sample) error {
	_, err := j.w.Write(append(samplejson.AppendReply(j.w.AvailableBuffer(), s), '\n'))
	return err
}

// raw writes payloads with a newline between them, so that one alone is exact.
type raw struct {
	*bufio.Writer
	endLines, begun bool
}

func (r *raw) Write(s *netcore.Sample) error {
	if r.begun && !r.endLines {
		_ = r.WriteByte('\n') // a bufio.Writer repeats its error
	}
	r.begun = true
	_, err := r.Writer.Write(s.Payload)
	if r.endLines {
		err = r.WriteByte('\n')
	}
	return err
}

type table struct {
	buffered *bufio.Writer
	columns  *tabwriter.Writer
	width    int // of the terminal, or 0
	headed   bool
	rows     int
}

func (t *table) Write(s *netcore.Sample) error {
	if !t.headed {
		t.headed = true
		fmt.Fprintln(t.columns, "KEY\tTIME\tVALUE")
	}
	when := "-"
	if !s.Timestamp.IsZero() {
		when = s.Timestamp.Time.UTC().Format(tableTime)
	}
	value := describeValue(s)
	// A terminal gets a few lines of a long value; a pipe gets all of it.
	if room := 4 * t.width; room > 0 && utf8.RuneCountInString(value) > room {
		value = fmt.Sprintf("%.*s... (%s; --format raw prints it all)", room, value, humanize.Bytes(uint64(len(s.Payload))))
	}
	_, err := fmt.Fprintf(t.columns, "%s\t%s\t%s\n", printable(s.Key), when, value)
	if t.rows++; err == nil && (t.rows%tableRows == 0 || len(value) > 4<<10) {
		err = t.columns.Flush()
	}
	return err
}

func (t *table) Flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.buffered.Flush()
}

func describeValue(s *netcore.Sample) string {
	const shown = 16
	switch {
	case s.Kind == netcore.Delete:
		return "(deleted)"
	case utf8.Valid(s.Payload):
		return printable(string(s.Payload))
	}
	start := hex.EncodeToString(s.Payload[:min(shown, len(s.Payload))])
	if len(s.Payload) > shown {
		start += "..."
	}
	return fmt.Sprintf("(%s of %s) %s", humanize.Bytes(uint64(len(s.Payload))), printable(s.Encoding.String()), start)
}

// printable escapes control characters, so that data cannot steer a terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// count writes "1 key" or "2,000 keys".
func count[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
