package cli

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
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
	return &table{w: buffered, width: terminalWidth(w), headed: live}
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

// printable escapes control characters, so that data cannot steer a terminal.
func printable(text string) string {
	plain := 0
	for plain < len(text) && text[plain]-' ' <= '~'-' ' {
		plain++
	}
	if !strings.ContainsFunc(text[plain:], unicode.IsControl) {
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
