// Package samplefile reads and writes files of samples: JSON Lines, which lose
// nothing, and CSV, which is for spreadsheets.
package samplefile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// headBytes is how much of a file is looked at to find its format and header.
const headBytes = 64 << 10

// Options settle what a CSV file leaves open.
type Options struct {
	// Encoding is that of rows that name none.
	Encoding netcore.Encoding
	// Zone is that of times that name none; nil means UTC.
	Zone *time.Location
	// DateOrder is "dmy" or "mdy". If empty, a date that could be either is an error.
	DateOrder string
	// Decimal is "comma" to read 1,234 as 1.234, or "keep" to change no value.
	// If empty, a comma is a decimal one only where the file is not separated
	// by commas and it cannot be a thousands separator.
	Decimal string
}

// Reader reads one file.
type Reader struct {
	Options
	// Notes say what was left out or changed. They grow as the file is read.
	Notes []string
	// checking makes the reader gather what settles its options, for Check.
	checking *evidence
	source   *bufio.Reader

	guessed, everGuessed bool
	neighbours           neighbours
}

// NewReader returns a reader of CSV or JSON Lines, whichever r holds.
func NewReader(r io.Reader, opts Options) *Reader {
	text := transform.NewReader(bufio.NewReaderSize(r, headBytes), unicode.BOMOverride(transform.Nop))
	return &Reader{Options: opts, source: bufio.NewReaderSize(text, headBytes)}
}

// Each calls visit with each sample and its line, until either fails. The
// sample is borrowed, and has no timestamp if its row has none.
func (r *Reader) Each(visit func(s *netcore.Sample, line int) error) error {
	head, err := r.source.Peek(headBytes)
	switch start := bytes.TrimSpace(head); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(start) == 0:
		return nil // the export of nothing
	case start[0] == '{':
		return r.eachJSON(visit)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errors.New("this is a workbook or a ZIP file; save the sheet as CSV")
	}
	return r.eachCSV(head, visit)
}

// evidence is what the rows of a whole file say about its doubtful ones.
type evidence struct {
	doubtfulDate, doubtfulNumber error
	dateOrders                   map[string]bool
	decimalComma                 bool
}

// Check reads the whole file like Each, and also lets one row settle what
// another leaves open (13/02 says how to read 01/02). It leaves the result in
// r.Options, for a second Reader; the samples that visit gets may not follow it.
func (r *Reader) Check(visit func(s *netcore.Sample, line int) error) error {
	seen := &evidence{dateOrders: map[string]bool{}}
	r.checking = seen
	if err := r.Each(visit); err != nil {
		return err
	}
	for order := range seen.dateOrders {
		r.DateOrder, seen.doubtfulDate = order, nil
	}
	if seen.decimalComma {
		r.Decimal, seen.doubtfulNumber = "comma", nil
	}
	return errors.Join(seen.doubtfulDate, seen.doubtfulNumber)
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// checkKey refuses a wildcard, with which one row would overwrite many keys.
func checkKey(key string) error {
	err := keyexpr.Validate(key)
	if err == nil && keyexpr.IsWild(key) {
		err = fmt.Errorf("the key %q has a wildcard", key)
	}
	return err
}

// Guessed reports, during Check, whether the time of the sample being visited
// may have its day and month the wrong way round.
func (r *Reader) Guessed() bool { return r.guessed }
