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

var (
	// unixTime is seconds, with or without a fraction, or a finer unit.
	unixTime = regexp.MustCompile(`^(\d{9,10})(?:[.,](\d+))?$|^(\d{10})(\d{3}|\d{6}|\d{9})$`)
	// yearLast is a date in which the day and the month may be either way round.
	yearLast     = regexp.MustCompile(`^(\d{1,2})([/.-]) ?(\d{1,2})[/.-] ?(\d{4}|\d{2})\b`)
	timeMark     = regexp.MustCompile(`(\d)T(\d)`)
	zoneWord     = regexp.MustCompile(`(\d|[AP]M) ?(UTC|GMT)$`)
	commaSeconds = regexp.MustCompile(`(:\d\d:\d\d),(\d)`)
)

// layouts are every date with every time of day and every form of offset.
var layouts = func() (all []string) {
	for _, date := range []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2-Jan-2006", "2-Jan-06", "2 Jan 2006", "2 January 2006",
		"Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "Monday 2 January 2006",
	} {
		all = append(all, date)
		for _, clock := range []string{" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", " 3:04:05PM", " 3:04PM", " 150405"} {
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
	if stamp, err := hlc.ParseTimestamp(cell); err == nil && (stamp.Time > hlc.Second || stamp.Time == 0 && len(cell) > 10) {
		return stamp, nil
	}
	instant, ok := readUnixTime(cell)
	if !ok {
		text, err := c.yearFirst(tidyDate(cell))
		if err != nil {
			return hlc.Timestamp{}, err
		}
		zone := cmp.Or(c.Zone, time.UTC)
		if instant, ok = c.dates.parse(text, zone); !ok {
			return hlc.Timestamp{}, fmt.Errorf("cannot read the time %q: want a date and time, such as 2027-01-02 15:04:05, or a Unix time", cell)
		}
		if !strings.Contains(c.dates.layout, "Z") {
			if c.Zone == nil {
				c.note("times without a zone are read as UTC; --timezone names another")
			} else if passesTwice(instant) {
				return hlc.Timestamp{}, fmt.Errorf("the clocks of %v showed %s twice; add the offset, such as +01:00", zone, cell)
			}
		}
	}
	return hlc.ParseTimestamp(instant.UTC().Format(time.RFC3339Nano))
}

// passesTwice reports a local time in the hour that the end of summer time repeats.
func passesTwice(t time.Time) bool {
	return t.Add(time.Hour).Hour() == t.Hour() || t.Add(-time.Hour).Hour() == t.Hour()
}

func readUnixTime(cell string) (time.Time, bool) {
	match := unixTime.FindStringSubmatch(cell)
	if match == nil {
		return time.Time{}, false
	}
	seconds, _ := strconv.ParseInt(match[1]+match[3], 10, 64)                     // at most 10 digits
	nanos, _ := strconv.ParseInt((match[2] + match[4] + "000000000")[:9], 10, 64) // 9 digits
	return time.Unix(seconds, nanos), true
}

func tidyDate(cell string) string {
	text := strings.ToUpper(strings.TrimPrefix(cell, "'"))
	if strings.ContainsAny(text, "T,") {
		text = commaSeconds.ReplaceAllString(timeMark.ReplaceAllString(text, "$1 $2"), "$1.$2")
		text = zoneWord.ReplaceAllString(strings.ReplaceAll(text, ",", " "), "${1}Z")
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
