package samplefile

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
)

const digits = "0123456789"

var (
	// TypedID is the clock id that hlc.ParseTimestamp gives a bare time.
	TypedID = hlc.ID{1}
	// yearLast is a date in which the day and the month may be either way round.
	yearLast     = regexp.MustCompile(`^(\d{1,2})([/.-]) ?(\d{1,2})[/.-] ?(\d{4}|\d{2})\b`)
	commaSeconds = regexp.MustCompile(`(:\d\d:\d\d),(\d)`)
)

// layouts are every date with every time of day and every form of offset.
var layouts = func() (all []string) {
	for _, date := range []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2-Jan-2006", "2-Jan-06", "2 Jan 2006", "2 January 2006",
		"Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "Monday 2 January 2006",
	} {
		all = append(all, date)
		for _, clock := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", " 3:04:05PM", " 3:04PM", "T150405"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
				all = append(all, date+clock+zone)
			}
		}
	}
	return all
}()

// dateReader remembers the layout that fitted last, which fits most rows.
type dateReader struct{ layout string }

func (d *dateReader) parse(text string, zone *time.Location) (instant time.Time, ok bool) {
	instant, err := time.ParseInLocation(d.layout, text, zone)
	for i := 0; err != nil && i < len(layouts); i++ {
		d.layout = layouts[i]
		instant, err = time.ParseInLocation(d.layout, text, zone)
	}
	return instant, err == nil
}

func (c *csvRows) readTime(cell string) (hlc.Timestamp, error) {
	c.guessed = false
	// Zenoh's form has one slash, after a time that no date's first part reaches.
	if slash := strings.IndexByte(cell, '/'); slash > len("2006") && strings.Count(cell, "/") == 1 {
		return hlc.ParseTimestamp(cell)
	}
	instant, ok := readUnixTime(cell)
	if !ok {
		var err error
		if instant, err = c.readDate(cell); err != nil {
			return hlc.Timestamp{}, err
		}
	}
	stamp := hlc.Timestamp{Time: hlc.FromTime(instant), ID: TypedID}
	if !stamp.Time.UTC().Equal(instant) {
		return hlc.Timestamp{}, fmt.Errorf("the time %q is outside the years 1970 to 2106", cell)
	}
	return stamp, nil
}

func (c *csvRows) readDate(cell string) (time.Time, error) {
	zone := cmp.Or(c.Zone, time.UTC)
	instant, err := time.ParseInLocation(c.dates.layout, cell, zone)
	if err != nil {
		text, err := c.yearFirst(tidyDate(cell))
		if err != nil {
			return instant, err
		}
		var ok bool
		if instant, ok = c.dates.parse(text, zone); !ok {
			return instant, fmt.Errorf("cannot read the time %q: want a date and time, such as 2027-01-02 15:04:05, or a Unix time", cell)
		}
	}
	switch {
	case strings.Contains(c.dates.layout, "Z"):
	case c.Zone == nil:
		c.note("times without a zone are read as UTC; --timezone names another")
	case passesTwice(instant):
		return instant, fmt.Errorf("the clocks of %v showed %s twice; add the offset, such as +01:00", zone, cell)
	}
	return instant, nil
}

// passesTwice reports a local time in the hour that the end of summer time repeats.
func passesTwice(t time.Time) bool {
	return t.Add(time.Hour).Hour() == t.Hour() || t.Add(-time.Hour).Hour() == t.Hour()
}

// readUnixTime reads seconds, with or without a fraction, or a finer unit.
func readUnixTime(cell string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(strings.Replace(cell, ",", ".", 1), ".")
	if n := len(whole); fraction == "" && (n == 13 || n == 16 || n == 19) {
		whole, fraction = whole[:10], whole[10:]
	}
	if len(whole) != 9 && len(whole) != 10 || strings.Trim(whole, digits) != "" || strings.Trim(fraction, digits) != "" {
		return time.Time{}, false
	}
	seconds, _ := strconv.ParseInt(whole, 10, 64) // both are digits only
	nanos, _ := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
	return time.Unix(seconds, nanos), true
}

func tidyDate(cell string) string {
	text := strings.ToUpper(strings.TrimPrefix(cell, "'"))
	if strings.Contains(text, ",") {
		text = strings.ReplaceAll(commaSeconds.ReplaceAllString(text, "$1.$2"), ",", " ")
	}
	for _, word := range []string{"UTC", "GMT"} {
		if before, named := strings.CutSuffix(text, word); named {
			text = strings.TrimSpace(before) + "Z"
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

// yearFirst rewrites 13/02/2027 as 2027-02-13, and leaves other forms alone.
func (c *csvRows) yearFirst(text string) (string, error) {
	match := yearLast.FindStringSubmatch(text)
	if match == nil {
		return text, nil
	}
	first, _ := strconv.Atoi(match[1]) // the pattern lets only digits through
	second, _ := strconv.Atoi(match[3])
	year, _ := strconv.Atoi(match[4])
	if len(match[4]) == 2 {
		year = 1970 + (year+30)%100
	}
	order := c.DateOrder
	switch {
	case order != "":
	case first > 12 || match[2] == "." && second <= 12: // nobody writes month.day.year
		order = "dmy"
	case second > 12:
		order = "mdy"
	case first == second:
	default:
		doubt := fmt.Errorf("%s may be day first or month first; give --date-order dmy or mdy", match[0])
		if c.checking == nil {
			return "", doubt
		}
		c.guessed, c.checking.doubtfulDate = true, cmp.Or(c.checking.doubtfulDate, atLine(c.line, doubt))
	}
	if order != "" && c.checking != nil {
		if c.checking.dateOrders[order] = true; len(c.checking.dateOrders) > 1 {
			return "", fmt.Errorf("%s has its day and month the other way round than an earlier row", match[0])
		}
	}
	if order != "mdy" {
		first, second = second, first
	}
	return fmt.Sprintf("%d-%d-%d%s", year, first, second, text[len(match[0]):]), nil
}
