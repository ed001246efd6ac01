package hlc

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Timestamp orders events across nodes. The zero value means "not stamped",
// and sorts before every stamp.
type Timestamp struct {
	Time Time
	ID   ID
}

// userID stands for the clock of a time that a user typed. It is fixed so
// that typing the same time again names the same event.
var userID = ID{1}

// IsZero reports whether t is unset.
func (t Timestamp) IsZero() bool { return t.ID.IsZero() }

// Compare orders by time, then by id.
func (t Timestamp) Compare(u Timestamp) int {
	if t.Time != u.Time {
		return cmp.Compare(t.Time, u.Time)
	}
	return t.ID.Compare(u.ID)
}

// Before reports whether t sorts before u.
func (t Timestamp) Before(u Timestamp) bool { return t.Compare(u) < 0 }

// Append appends Zenoh's text form, "<time in decimal>/<id in hex>", to b.
func (t Timestamp) Append(b []byte) []byte {
	return t.ID.Append(append(strconv.AppendUint(b, uint64(t.Time), 10), '/'))
}

// String returns Zenoh's text form.
func (t Timestamp) String() string { return string(t.Append(nil)) }

// ParseTimestamp reads "<time in decimal>/<id>", "<RFC 3339>/<id>" or a bare
// RFC 3339 time, which gets the id 1.
func ParseTimestamp(s string) (Timestamp, error) {
	when, idText, hasID := strings.Cut(s, "/")
	t := Timestamp{ID: userID}
	if hasID {
		var err error
		if t.ID, err = ParseID(idText); err != nil {
			return Timestamp{}, fmt.Errorf("timestamp %q: %w", s, err)
		}
		if raw, err := strconv.ParseUint(when, 10, 64); err == nil {
			t.Time = Time(raw)
			return t, nil
		}
	}
	// RFC 3339 allows a space or a lower-case letter where Go wants T and Z.
	date, err := time.Parse(time.RFC3339Nano, strings.Replace(strings.ToUpper(when), " ", "T", 1))
	if err != nil {
		return Timestamp{}, fmt.Errorf("invalid timestamp %q: want RFC 3339 with a zone, such as 2027-01-02T15:04:05Z, or Zenoh's time/id", s)
	}
	if t.Time = FromTime(date); !t.Time.UTC().Equal(date) {
		return Timestamp{}, fmt.Errorf("timestamp %q is outside the years 1970 to 2106", s)
	}
	return t, nil
}

// MarshalText implements encoding.TextMarshaler. An unset timestamp is empty.
func (t Timestamp) MarshalText() ([]byte, error) {
	if t.IsZero() {
		return nil, nil
	}
	return t.Append(nil), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Timestamp) UnmarshalText(text []byte) (err error) {
	*t = Timestamp{}
	if len(text) > 0 {
		*t, err = ParseTimestamp(string(text))
	}
	return err
}
