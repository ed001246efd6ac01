package samplefile

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// maxNumberLength spares long values the patterns below.
const maxNumberLength = 40

var (
	commaNumber = regexp.MustCompile(`^[+−-]?(\d+|\d{1,3}([.\p{Zs}]\d{3})+),\d+([eE][+-]?\d+)?$`)
	thousands   = regexp.MustCompile(`^[+−-]?[1-9]\d{0,2},\d{3}$`)
	// displayNumber is a number as a cell's format shows it, or as text may happen to read.
	displayNumber = regexp.MustCompile(`^(−[\d.]+|\([\d.,]+\)|[\d.,]+-|-?\d{1,3}(,\d{3})+(\.\d+)?)$`)

	toPoint = strings.NewReplacer(",", ".", "−", "-", ".", "", " ", "", "\u00a0", "", "\u202f", "", "\u2009", "")
)

// readNumber rewrites a decimal comma, which no filter or aggregate would read.
// Every other value is stored as it is.
func (c *csvRows) readNumber(value string) (string, error) {
	if c.Decimal == "keep" || len(value) > maxNumberLength || !strings.ContainsAny(value, ",(−") && !strings.HasSuffix(value, "-") {
		return value, nil
	}
	if c.Decimal == "" && c.separator == ',' || !commaNumber.MatchString(value) {
		if displayNumber.MatchString(value) {
			c.note("values such as 1,234.5 or (7) are stored as text; for filters and aggregates, save them without a number format")
		}
		return value, nil
	}
	if c.Decimal == "" && thousands.MatchString(value) {
		doubt := fmt.Errorf("the comma in %s may mark decimals or thousands; give --decimal comma, or --decimal keep to store it as it is", value)
		if c.checking == nil {
			return "", doubt
		}
		c.checking.doubtfulNumber = cmp.Or(c.checking.doubtfulNumber, atLine(c.line, doubt))
	} else if c.checking != nil {
		c.checking.decimalComma = true
	}
	c.note("numbers with a decimal comma are stored with a point; --decimal keep leaves them as they are")
	return toPoint.Replace(value), nil
}
