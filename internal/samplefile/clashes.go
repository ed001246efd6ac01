package samplefile

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// A storage takes two rows with one key and one time for the same event. Rows
// clash like that when a spreadsheet has dropped the seconds of their times.

// maxRemembered bounds the keys whose last row is kept to notice a clash.
const maxRemembered = 1 << 18

// neighbours compares each row with the last one of its key. That finds every
// clash as long as each key's times only rise or only fall.
type neighbours struct {
	seed maphash.Seed
	last map[uint64]lastRow // by the hash of a key
	key  string

	unsorted, forgot, turned bool
}

type lastRow struct {
	at        hlc.Timestamp
	value     uint64
	line      int
	direction int
}

func hashValue(seed maphash.Seed, s *netcore.Sample) uint64 {
	return maphash.Bytes(seed, s.Payload) + uint64(s.Kind)
}

func (n *neighbours) check(s *netcore.Sample, line int) error {
	if n.last == nil {
		n.seed, n.last = maphash.MakeSeed(), map[uint64]lastRow{}
	}
	key := maphash.String(n.seed, s.Key)
	now := lastRow{at: s.Timestamp, value: hashValue(n.seed, s), line: line}
	switch before, known := n.last[key]; {
	case known && before.at == now.at && before.value != now.value:
		return fmt.Errorf("line %d gives %s another value at the same time, and only one could be kept; make the times finer", before.line, s.Key)
	case known:
		now.direction = cmp.Or(now.at.Compare(before.at), before.direction)
		n.turned = n.turned || now.direction*before.direction < 0
	case len(n.last) == maxRemembered:
		clear(n.last)
		n.forgot = true
	}
	n.last[key], n.key, n.unsorted = now, s.Key, n.unsorted || s.Key < n.key
	return nil
}

// MayHideClash reports, after Check, whether the order of the rows calls for FindClash.
func (r *Reader) MayHideClash() bool {
	n := &r.neighbours
	return n.turned || n.forgot && n.unsorted || r.everGuessed
}

// FindClash compares all rows of a file with each other, in 16 bytes for each.
func FindClash(file io.Reader, opts Options) error {
	type row struct {
		event       uint64
		line, value uint32
	}
	type event struct {
		key string
		at  hlc.Timestamp
	}
	var parts [256][]row // which grow one at a time
	seed := maphash.MakeSeed()
	if err := NewReader(file, opts).Each(func(s *netcore.Sample, line int) error {
		if !s.Timestamp.IsZero() {
			id := maphash.Comparable(seed, event{s.Key, s.Timestamp})
			parts[byte(id)] = append(parts[byte(id)], row{id, uint32(line), uint32(hashValue(seed, s))})
		}
		return nil
	}); err != nil {
		return err
	}
	for _, rows := range parts {
		slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.event, b.event), cmp.Compare(a.line, b.line)) })
		for i := 1; i < len(rows); i++ {
			if a, b := rows[i-1], rows[i]; a.event == b.event && a.value != b.value {
				return fmt.Errorf("lines %d and %d give one key different values at the same time, and only one could be kept; make the times finer", a.line, b.line)
			}
		}
	}
	return nil
}
