package influxdb

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

// Wildcard events are points of one measurement. A server limits the values of
// a tag, so only an event that shares its nanosecond with another gets a tie.

func wildcardTie(e *backends.Event) string {
	return fmt.Sprintf("%s/%s/%x", tieOf(e.Timestamp), e.Kind, xxh3.HashString(e.Key))
}

// planWildcards returns the points to write, and the statements that follow them.
func planWildcards(b *spool.Batch) (points []point, deletes []string, err error) {
	inBatch := map[int64]int{}
	for _, e := range slices.Concat(b.Wildcards, b.DroppedWildcards) {
		inBatch[e.Timestamp.Time.UnixNano()]++
	}
	for _, e := range b.Wildcards {
		others, err := sameNanosecond(b.Local, e)
		if err != nil {
			return nil, nil, err
		}
		p := point{Event: e, measurement: wildcardMeasurement}
		if len(others) > 0 || inBatch[e.Timestamp.Time.UnixNano()] > 1 {
			p.tie = wildcardTie(e)
		}
		points = append(points, p)
	}
	for _, e := range b.DroppedWildcards {
		others, err := sameNanosecond(b.Local, e)
		if err != nil {
			return nil, nil, err
		}
		// The point without a tie goes too, so those that stay get one first.
		for _, other := range others {
			points = append(points, point{Event: other, measurement: wildcardMeasurement, tie: wildcardTie(other)})
		}
		deletes = append(deletes, fmt.Sprintf(`DELETE FROM %s WHERE ("varve_tie"='' OR "varve_tie"='%s') AND time=%d`,
			quoteName(wildcardMeasurement), wildcardTie(e), e.Timestamp.Time.UnixNano()))
	}
	return points, deletes, nil
}

// sameNanosecond returns the other wildcard events that could have e's point.
func sameNanosecond(local backends.Reader, e *backends.Event) (others []*backends.Event, err error) {
	for other, err := range local.Wildcards(around(e.Timestamp.Time), backends.Values) {
		if err != nil {
			return nil, err
		}
		if other.Timestamp.Time.UnixNano() == e.Timestamp.Time.UnixNano() && spool.WildcardName(other) != spool.WildcardName(e) {
			others = append(others, new(other.Clone()))
		}
	}
	return others, nil
}
