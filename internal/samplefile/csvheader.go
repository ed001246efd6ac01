package samplefile

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
)

// The columns that are read.
const (
	keyColumn = iota
	valueColumn
	timeColumn
	encodingColumn
	kindColumn
	columnCount
)

var columnNames = map[string]int{
	"key": keyColumn, "value": valueColumn, "encoding": encodingColumn, "kind": kindColumn,
	"timestamp": timeColumn, "time": timeColumn, "datetime": timeColumn, "date": timeColumn, "ts": timeColumn,
}

// header is the row that names the columns, wherever in the head of a file it is.
type header struct {
	separator rune
	// padded says that a space follows each separator.
	padded bool
	cells  []string
	// index gives the position of each column, or -1.
	index [columnCount]int
	// line is the header's number, and end the offset of the byte after it.
	line, end int
}

func findHeader(head []byte) (*header, error) {
	h := &header{}
	for text := range bytes.Lines(head) {
		h.line, h.end = h.line+1, h.end+len(text)
		for _, h.separator = range ",;\t|" {
			h.padded = h.separator != '\t' && bytes.Contains(text, []byte{byte(h.separator), ' '})
			h.cells, _ = h.reader(bytes.NewReader(text)).Read() // a title need not be CSV
			if names := h.names(h.cells); slices.Contains(names, "key") && slices.Contains(names, "value") {
				return h, h.place(names)
			}
		}
	}
	return nil, fmt.Errorf(`no header was found: want a row, within the first %d KiB, that names the columns "key", "value" and optionally "timestamp", `+
		"or JSON Lines from varve export", headBytes>>10)
}

func (h *header) reader(r io.Reader) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.TrimLeadingSpace, rows.FieldsPerRecord, rows.ReuseRecord = h.separator, h.padded, -1, true
	return rows
}

var nameNoise = strings.NewReplacer(" ", "", "\u00a0", "", "_", "", "-", "", "\uFEFF", "", "#", "")

func (h *header) names(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.ToLower(nameNoise.Replace(strings.TrimSpace(cell)))
	}
	return names
}

func (h *header) place(names []string) error {
	h.index = [columnCount]int{-1, -1, -1, -1, -1}
	for i, name := range names {
		column, known := columnNames[name]
		if !known || column == timeColumn && name != "timestamp" && slices.Contains(names, "timestamp") {
			continue
		}
		if other := h.index[column]; other >= 0 {
			return atLine(h.line, fmt.Errorf("the columns %q and %q stand for the same thing; keep one", h.cells[other], h.cells[i]))
		}
		h.index[column] = i
	}
	// Rows without their times would be stamped now, and win over newer data.
	for i, name := range names {
		if h.index[timeColumn] < 0 && (strings.Contains(name, "time") || strings.HasPrefix(name, "date")) {
			return atLine(h.line, fmt.Errorf(`if the column %q holds the rows' times, name it "timestamp"; if not, remove it`, h.cells[i]))
		}
	}
	return nil
}

// unused returns the names of the columns that are not read.
func (h *header) unused() (names []string) {
	for i, cell := range h.cells {
		if strings.TrimSpace(cell) != "" && !slices.Contains(h.index[:], i) {
			names = append(names, cell)
		}
	}
	return names
}

func (h *header) cell(row []string, column int) string {
	if i := h.index[column]; i >= 0 && i < len(row) {
		return row[i]
	}
	return ""
}

// isFiller reports a row that is empty, or that repeats the header.
func (h *header) isFiller(row []string) bool {
	if key := h.cell(row, keyColumn); key != "" && key == h.cell(h.cells, keyColumn) {
		return slices.Equal(row, h.cells)
	}
	return !slices.ContainsFunc(row, hasText)
}

func hasText(cell string) bool { return strings.TrimSpace(cell) != "" }
