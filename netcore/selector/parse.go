package selector

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/hlc"
)

// MaxFilters bounds the filters of one selector.
const MaxFilters = 64

// names are the parameters that are ours.
var names = []string{
	"_acks", "_time", "_deletes", "_at", "_last", "_limit", "_after", "_after_time",
	"_agg", "_every", "_field", "_complete", "_op", "_ts",
}

// greatestID makes a time without an id sort after every stamp of that time.
var greatestID = hlc.ID(bytes.Repeat([]byte{0xff}, len(hlc.ID{})))

// Parse reads the parameters that varve acts on, and ignores all others. One
// of ours that is malformed, repeated or at odds with another is an error.
// now is what "now()" stands for.
func Parse(parameters string, now hlc.Time) (Options, error) {
	if parameters == "" {
		return Options{}, nil
	}
	var o Options
	var seen uint32 // a bit for each of names
	for item := range Parameters(parameters).Items() {
		var err error
		name, value, _ := strings.Cut(item, "=")
		if field, op, literal, ok := cutFilter(item); ok {
			err = o.addFilter(field, op, literal)
		} else if index := slices.Index(names, strings.TrimSpace(name)); index >= 0 {
			if seen&(1<<index) != 0 {
				return Options{}, fmt.Errorf("the selector gives %s twice", names[index])
			}
			seen |= 1 << index
			err = o.set(names[index], value, now)
		}
		if err != nil {
			return Options{}, fmt.Errorf("selector parameter %s: %w%s", item, err, separatorHint(item))
		}
	}
	hasAcks := seen&1 != 0
	if err := o.check(hasAcks); err != nil {
		return Options{}, err
	}
	if o.Op != Read && !hasAcks {
		o.Acks = 1
	}
	return o, nil
}

func separatorHint(item string) string {
	if strings.Contains(item, "&") {
		return ` (parameters are separated by ";", not "&")`
	}
	return ""
}

func (o *Options) addFilter(field string, op Comparison, literal string) error {
	if slices.Contains(names, field) {
		return fmt.Errorf(`%s takes a single "="`, field)
	}
	if len(o.Filters) == MaxFilters {
		return fmt.Errorf("a selector takes at most %d filters", MaxFilters)
	}
	filter, err := parseFilter(field, op, literal)
	o.Filters = append(o.Filters, filter)
	return err
}

func (o *Options) set(name, value string, now hlc.Time) (err error) {
	switch name {
	case "_time":
		o.HasTime = true
		o.Time, err = ParseTimeRange(value, now)
	case "_deletes":
		o.Deletes, err = parseSwitch(value)
	case "_at":
		o.HasAt = true
		o.At, err = ParseTime(value, now)
	case "_last":
		o.Last, err = parseCount(value, 1)
	case "_limit":
		o.Limit, err = parseCount(value, 1)
	case "_after":
		o.After, err = parseKey(value)
	case "_after_time":
		o.AfterTime, err = parsePosition(value, now)
	case "_agg":
		o.Agg, err = parseChoice[Aggregate](value, aggregates)
	case "_every":
		if o.Every, err = ParseDuration(value); err == nil && o.Every == 0 {
			err = errors.New("a window must be longer than zero")
		}
	case "_field":
		o.Field, err = parseField(value)
	case "_complete":
		o.Complete, err = parseCount(value, 1)
	case "_op":
		o.Op, err = parseChoice[Operation](value, operations)
	case "_acks":
		o.Acks, err = parseCount(value, 0)
	case "_ts":
		o.Timestamp, err = hlc.ParseTimestamp(value)
	}
	return err
}

func parseSwitch(s string) (bool, error) {
	on, err := strconv.ParseBool(s)
	if s != "" && err != nil {
		return false, errors.New("want no value, true or false")
	}
	return on || s == "", nil
}

func parseCount(s string, least int) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < least {
		return 0, fmt.Errorf("want a whole number of at least %d", least)
	}
	return n, nil
}

// parseChoice reads one of choices, the first of which stands for "none".
func parseChoice[T ~uint8](s string, choices []string) (T, error) {
	if index := slices.Index(choices, s); index > 0 {
		return T(index), nil
	}
	return 0, fmt.Errorf("want one of %s", strings.Join(choices[1:], ", "))
}

func parseKey(s string) (string, error) {
	key, ok := s, true
	if strings.HasPrefix(s, `"`) {
		key, ok = unquote(s)
	}
	if !ok || key == "" {
		return "", errors.New("want a key, bare or as a JSON string")
	}
	return key, nil
}

func parsePosition(s string, now hlc.Time) (hlc.Timestamp, error) {
	if strings.Contains(s, "/") {
		return hlc.ParseTimestamp(s)
	}
	t, err := ParseTime(s, now)
	return hlc.Timestamp{Time: t, ID: greatestID}, err
}
