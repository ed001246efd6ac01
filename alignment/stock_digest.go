package alignment

import (
	"iter"

	"github.com/varve-io/varve/hlc"
)

// stockDigest is zenohd's digest: one fingerprint for the cold era, one per
// warm interval and one per hot sub-interval. Empty ones are left out.
type stockDigest struct {
	group group
	cold  uint64
	warm  []intervalSum
	hot   []slotSum
}

// Eras holds one fingerprint per era. Zero means that the era is empty.
type Eras struct {
	Cold uint64 `json:"cold,string"`
	Warm uint64 `json:"warm,string"`
	Hot  uint64 `json:"hot,string"`
}

func (e Eras) total() uint64 { return e.Cold ^ e.Warm ^ e.Hot }

// digestOf reads only the recent buckets: the cold era is what they leave of
// the total.
func digestOf(data Snapshot, s Settings, g group, now hlc.Time) (stockDigest, error) {
	total, err := data.Total()
	if err != nil {
		return stockDigest{}, err
	}
	d, era := stockDigest{group: g, cold: total}, s.erasAt(now)
	for sum, err := range slotSums(data, s, era.warm, lastMilli) {
		if err != nil {
			return stockDigest{}, err
		}
		d.cold ^= sum.fingerprint
		switch last := len(d.warm) - 1; {
		case sum.interval > era.present:
		case sum.interval >= era.hot:
			d.hot = append(d.hot, sum)
		case last >= 0 && d.warm[last].interval == sum.interval:
			d.warm[last].fingerprint ^= sum.fingerprint
		default:
			d.warm = append(d.warm, intervalSum{sum.interval, sum.fingerprint})
		}
	}
	return d, nil
}

// slotSums yields the non-empty sub-intervals of a run of intervals, in order.
func slotSums(data Snapshot, s Settings, first, last interval) iter.Seq2[slotSum, error] {
	return func(yield func(slotSum, error) bool) {
		from, to, ok := s.intervalSpan(first, last)
		if !ok {
			return
		}
		for bucket, err := range data.Buckets(from, to) {
			if !yield(slotSum{s.slotOf(bucket.Start), bucket.Fingerprint}, err) || err != nil {
				return
			}
		}
	}
}

func (d *stockDigest) eras() Eras {
	e := Eras{Cold: d.cold}
	for _, sum := range d.warm {
		e.Warm ^= sum.fingerprint
	}
	for _, sum := range d.hot {
		e.Hot ^= sum.fingerprint
	}
	return e
}

func (d *stockDigest) append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, uint64(d.group)), d.cold)
	return appendSlots(appendIntervalSums(b, d.warm), d.hot, true)
}

func decodeStockDigest(b []byte) (*stockDigest, error) {
	r := readStock(b)
	d := &stockDigest{group: group(r.u64()), cold: r.u64(), warm: r.intervalSums(), hot: r.slots(true)}
	if r.Failed {
		return nil, errMalformed
	}
	return d, nil
}
