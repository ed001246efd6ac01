package samplefile

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/varve-io/varve/netcore"
)

var summaryRow = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum|average):?$`)

// csvRows is the state of reading the rows below a header.
type csvRows struct {
	*Reader
	*header
	sample netcore.Sample
	line   int
	nested bool // whether a key so far had several chunks
	dates  dateReader
}

func (r *Reader) eachCSV(head []byte, visit func(*netcore.Sample, int) error) error {
	var source io.Reader = r.source
	if !bytes.ContainsRune(head, '\n') { // lines end as on an old Mac
		head = bytes.ReplaceAll(head, []byte("\r"), []byte("\n"))
		source = transform.NewReader(source, runes.Map(func(c rune) rune { return cmp.Or(oldLineEnd[c], c) }))
		if !utf8.Valid(head[:bytes.LastIndexByte(head, '\n')+1]) {
			return errNotUTF8
		}
	}
	h, err := findHeader(head)
	if err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, source, int64(h.end)); err != nil {
		return err
	}
	if unused := h.unused(); len(unused) > 0 {
		r.note(fmt.Sprintf("these columns are not imported: %q", unused))
	}
	c := &csvRows{Reader: r, header: h}
	for rows := h.reader(source); ; {
		row, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return atLine(h.line+syntax.StartLine, fmt.Errorf(`%w; a cell with " in it needs quotes around it, and each " doubled`, syntax.Err))
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if h.isFiller(row) {
			continue
		}
		c.line, _ = rows.FieldPos(0)
		c.line += h.line
		if err := c.read(row); err != nil {
			return atLine(c.line, err)
		}
		if err := visit(&c.sample, c.line); err != nil {
			return err
		}
	}
}

func (r *Reader) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

var oldLineEnd = map[rune]rune{'\r': '\n'}

var errNotUTF8 = errors.New(`the text is not UTF-8; save the file as "CSV UTF-8"`)

func (c *csvRows) read(row []string) (err error) {
	switch width := len(c.cells); {
	case len(row) > width && slices.ContainsFunc(row[width:], hasText):
		return fmt.Errorf("the row has %d cells and the header %d; a value with %q in it needs quotes", len(row), width, c.separator)
	case len(row) <= max(c.index[keyColumn], c.index[valueColumn]):
		return fmt.Errorf("the row has too few cells for a key and a value, separated by %q", c.separator)
	}
	s := &c.sample
	*s = netcore.Sample{Key: restoreName(strings.TrimSpace(c.cell(row, keyColumn))), Encoding: c.Encoding, Payload: s.Payload[:0]}
	value := restore(c.cell(row, valueColumn))
	if !utf8.ValidString(s.Key) || !utf8.ValidString(value) {
		return errNotUTF8
	}
	if err := checkKey(s.Key); err != nil {
		return err
	}
	when := strings.TrimSpace(c.cell(row, timeColumn))
	if when == "" && c.nested && !strings.Contains(s.Key, "/") && summaryRow.MatchString(s.Key) {
		return fmt.Errorf("%q looks like a sum of the rows above, not like a key; remove the row", s.Key)
	} else if when == "" && c.index[timeColumn] >= 0 {
		c.note("rows with an empty timestamp are stamped now, so they replace older values")
	}
	c.nested = c.nested || strings.Contains(s.Key, "/")
	if encoding := strings.TrimSpace(c.cell(row, encodingColumn)); encoding != "" {
		s.Encoding = netcore.ParseEncoding(restoreName(encoding))
	}
	if kind := strings.TrimSpace(c.cell(row, kindColumn)); strings.EqualFold(kind, kindBase64) {
		s.Payload, err = base64.StdEncoding.AppendDecode(s.Payload, []byte(value))
	} else if s.Kind, err = parseKind(kind); err == nil && s.Kind == netcore.Put {
		value, err = c.readNumber(value)
		s.Payload = append(s.Payload, value...)
	}
	if when != "" && err == nil {
		if s.Timestamp, err = c.readTime(when); err == nil && !c.guessed {
			err = c.neighbours.check(s, c.line)
		}
		c.everGuessed = c.everGuessed || c.guessed
	}
	return err
}
