package fleet

import (
	"fmt"
	"slices"
	"time"
)

// Question is a selector, with the replies that it must get, in order.
type Question struct {
	Text, Selector string
	Answer         []string
}

// Line is the form of each reply in an Answer.
func Line(at time.Time, key string, payload []byte) string {
	return fmt.Sprintf("%s  %s  %s", at.UTC().Format(time.TimeOnly), key, payload)
}

func (r Reading) line() string { return Line(r.Time, r.Key, r.JSON()) }

// minutes returns how many readings a robot makes in n minutes.
func minutes(n int) int { return n * int(time.Minute/period) }

// Questions returns a range, an as-of, an aggregate and a filter.
func Questions() []Question {
	var during, asOf, lowest, low []string
	for _, r := range history(2)[minutes(30):minutes(31)] {
		during = append(during, r.line())
	}
	for window := range slices.Chunk(history(5), minutes(30)) {
		level := 1.0
		for _, r := range window {
			level = min(level, r.Level)
		}
		lowest = append(lowest, Line(window[0].Time, window[0].Key, fmt.Append(nil, level)))
	}
	for robot := 1; robot <= robots; robot++ {
		all := history(robot)
		asOf = append(asOf, all[minutes(60)].line())
		if last := all[len(all)-1]; last.Level < 0.5 {
			low = append(low, last.line())
		}
	}
	return []Question{
		{
			"What did robot 2 report in the minute after 08:30, when it was out of range?",
			"fleet/bot-2/status/battery?_time=[2025-03-03T08:30:00Z..2025-03-03T08:31:00Z[", during,
		},
		{"How did the fleet stand at five seconds past nine?", "fleet/**?_at=2025-03-03T09:00:05Z", asOf},
		{"How low did robot 5 get in each half hour?", "fleet/bot-5/status/battery?_agg=min;_field=level;_every=30m", lowest},
		{"Whose battery is under half now?", "fleet/bot-$*/status/battery?level<0.5", low},
	}
}
