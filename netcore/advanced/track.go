package advanced

import (
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/hlc"
)

// track is what has come from one publisher.
type track struct {
	origin
	key     string
	started bool
	highest mark
	// gaps are the runs below highest that have not come, oldest first.
	gaps []gap

	wanted, queued bool
	target         *uint32 // the last number, if a heartbeat has told of it
	notBefore      time.Time
}

// mark is a sample's place in its sequence and in time. The time may be unknown.
type mark struct {
	number uint32
	stamp  hlc.Timestamp
}

// gap is the numbers above one sample, up to last.
type gap struct {
	above mark
	last  uint32
	// leading is set if it comes before all that was seen, and so may be no loss.
	leading bool
}

// before returns the last sample that came before a missing number.
func (t *track) before(number uint32) (previous mark, missing bool) {
	if !t.started || after(number, t.highest.number) {
		return t.highest, true
	}
	if i := t.gapOf(number); i >= 0 {
		return t.gaps[i].above, true
	}
	return mark{}, false
}

func (t *track) gapOf(number uint32) int {
	return slices.IndexFunc(t.gaps, func(g gap) bool { return after(number, g.above.number) && !after(number, g.last) })
}

func (t *track) enter(m mark) {
	switch {
	case !t.started:
		if t.started = true; m.number != 0 {
			t.gaps = append(t.gaps, gap{above: mark{number: m.number - 1<<30}, last: m.number - 1, leading: true})
		}
	case !after(m.number, t.highest.number):
		if i := t.gapOf(m.number); i >= 0 {
			g := t.gaps[i]
			halves := []gap{{g.above, m.number - 1, g.leading}, {m, g.last, g.leading}}
			t.gaps = slices.Replace(t.gaps, i, i+1, slices.DeleteFunc(halves, func(g gap) bool { return g.above.number == g.last })...)
		}
		return
	case m.number != t.highest.number+1:
		t.gaps = append(t.gaps[max(len(t.gaps)-maxGaps+1, 0):], gap{above: t.highest, last: m.number - 1})
	}
	t.highest = m
}

func (t *track) selector() string {
	entity := "uhlc"
	if t.numbered {
		entity = fmt.Sprint(t.entity)
	}
	s := fmt.Sprintf("%s/%s/pub/%v/%s/**?_anyke;%s", t.key, Marker, t.id, entity, ownCacheOnly)
	switch {
	case !t.started || len(t.gaps) > 0 && t.gaps[0].leading:
		return s
	case len(t.gaps) > 0:
		return fmt.Sprintf("%s;_sn=%d..", s, t.gaps[0].above.number+1)
	}
	return fmt.Sprintf("%s;_sn=%d..", s, t.highest.number+1)
}
