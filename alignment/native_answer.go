package alignment

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/hlc"
)

const (
	// fanoutBits gives the usual number of parts of a split, 16. A difference
	// then costs about 250 bytes at each level.
	fanoutBits = 4
	fanout     = 1 << fanoutBits
	// A crowded second is split by walking it, which costs more than bytes do,
	// so it yields parts of up to crowdedPart events, and up to maxFanout.
	crowdedPart = 1024
	maxFanout   = 256
)

func answerRanges(data Snapshot, limits Limits, request *rangeRequest) ([]byte, error) {
	switch request.op {
	case opFetch, opAudit:
		return answerFetch(data, request)
	case opCopy:
		return answerCopy(data.Copy(request.after), request)
	case opBaselines:
		return answerCopy(data.Baselines(max(request.asks[0].From.Time, firstSecond(data, History)), request.after), request)
	case opReview:
		return answerCopy(data.Review(request.asks[0].From.Time, request.after), request)
	case opRefusals:
		return answerCopy(data.Refusals(request.after), request)
	}
	var parts []summarized
	for _, ask := range request.asks {
		var err error
		switch {
		case request.op == opSum:
			var sum Summary
			sum, err = summarize(data, ask.Range)
			parts = append(parts, summarized{ask.Range, sum})
		case ask.severalSeconds() && ask.wholeSeconds():
			parts, err = splitByTime(parts, data, ask.Range)
		default:
			parts, err = splitByCount(parts, data, ask, limits)
		}
		if err != nil {
			return nil, err
		}
	}
	return appendSummarized(nil, parts), nil
}

// splitByTime cuts a run of seconds at multiples of a power of 16, where sums
// are cheapest, and reads no event. It skips the levels at which all events lie
// in one part.
func splitByTime(parts []summarized, data Snapshot, r Range) ([]summarized, error) {
	total, err := data.Sum(r.Set, r.From.Time, r.To.Time)
	if err != nil {
		return nil, err
	}
	for first := len(parts); ; parts = parts[:first] {
		level := (bits.Len64(uint64(r.From.Time^r.To.Time)) - 1) / fanoutBits
		width := hlc.Time(1) << (level * fanoutBits)
		for from, left := r.From.Time, total.Count; left > 0; from = (from | (width - 1)) + 1 {
			part := summarized{Range: TimeRange(r.Set, from, min(from|(width-1), r.To.Time))}
			if part.Summary, err = data.Sum(r.Set, from, part.To.Time); err != nil {
				return nil, err
			}
			if part.Count > 0 {
				parts, left = append(parts, part), left-min(left, part.Count)
			}
			if part.To == r.To {
				break
			}
		}
		if len(parts) != first+1 || !parts[first].severalSeconds() {
			return parts, nil
		}
		r = parts[first].Range
	}
}

// splitByCount cuts a range into parts with equal numbers of events.
func splitByCount(parts []summarized, data Snapshot, ask rangeAsk, limits Limits) ([]summarized, error) {
	ways := min(max(ask.count/crowdedPart, fanout), maxFanout)
	size := max((ask.count+ways-1)/ways, uint64(limits.Leaf)/2, 1)
	part, first := summarized{Range: ask.Range}, len(parts)
	var last Position
	for p, err := range data.Positions(ask.Range) {
		if err != nil {
			return nil, err
		}
		// The range may have grown since it was counted: the last part takes the rest.
		if part.Count >= size && p != last && len(parts)-first < maxFanout {
			cut := roundestBetween(last, p)
			part.To = cut.previous()
			parts = append(parts, part)
			part = summarized{Range: Range{ask.Set, cut, ask.To}}
		}
		part.add(p)
		last = p
	}
	if part.Count > 0 {
		parts = append(parts, part)
	}
	return parts, nil
}

// roundestBetween returns the position after low and up to high that is
// shortest to write.
func roundestBetween(low, high Position) Position {
	if low.Time == high.Time {
		return high
	}
	return Position{Time: high.Time &^ (1<<(bits.Len64(uint64(low.Time^high.Time))-1) - 1)}
}

func answerFetch(data Snapshot, request *rangeRequest) ([]byte, error) {
	var records []byte
	hashed := 0 // what an audit read counts against the budget too
	for i, ask := range request.asks {
		slices.Sort(ask.known)
		for record, err := range data.Records(ask.Range, ask.known, request.inline) {
			if err != nil {
				return nil, err
			}
			if request.op == opAudit {
				hashed += len(record.Body)
				record = &Record{Position: record.Position, Key: record.Key, Body: checksum(record), Partial: true}
			}
			records = appendRecord(records, record)
			if hashed+len(records) < request.budget {
				continue
			}
			if record.Position != ask.To {
				return encodePage(i, record.Position.Next(), records), nil
			}
			if i+1 < len(request.asks) {
				return encodePage(i+1, request.asks[i+1].From, records), nil
			}
		}
	}
	return encodePage(len(request.asks), Position{}, records), nil
}

// answerCopy ends a page only between two keys.
func answerCopy(all iter.Seq2[*Record, error], request *rangeRequest) ([]byte, error) {
	var records, last []byte
	for record, err := range all {
		if err != nil {
			return nil, err
		}
		if records == nil {
			records = make([]byte, 0, request.budget+request.budget/8)
		} else if len(records) >= request.budget && record.Key != string(last) {
			break
		}
		records, last = appendRecord(records, record), append(last[:0], record.Key...)
	}
	return encodePage(0, Position{}, records), nil
}

func checksum(r *Record) []byte { return binary.BigEndian.AppendUint64(nil, xxh3.Hash(r.Body)) }
