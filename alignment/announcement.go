package alignment

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// announcement is the digest of varve's dialect, with all else that replicas
// need to know of each other.
type announcement struct {
	profile Profile
	// sent is the sender's clock when it took the sums.
	sent hlc.Time
	// asking says that some reachable replica has not been heard yet.
	asking bool
	// behind says that the sender is in the middle of a long catch-up.
	behind bool
	// sums holds each set that the sender keeps, from its horizon on.
	sums   []summarized
	lack   lack
	eras   Eras
	roster *membership.Roster
}

func (a *announcement) append(b []byte) []byte {
	p := &a.profile
	b = binenc.AppendFlags(append(b, nativeVersion), a.asking, a.behind, p.PurgeOnDelete)
	b = binenc.AppendBytes(binenc.AppendBytes(b, p.KeyExpr), p.StripPrefix)
	for _, n := range [...]uint64{
		uint64(p.Interval), uint64(p.PropagationDelay), uint64(p.TTL),
		uint64(p.SubIntervals), uint64(p.Hot), uint64(p.Warm),
		uint64(a.sent), a.eras.Cold, a.eras.Warm, a.eras.Hot,
	} {
		b = binary.AppendUvarint(b, n)
	}
	return a.roster.Append(a.lack.append(appendSummarized(b, a.sums)))
}

func decodeAnnouncement(b []byte) (a *announcement, err error) {
	in := binenc.Reader{Rest: b}
	if err := checkVersion(&in); err != nil {
		return nil, err
	}
	a = &announcement{}
	p := &a.profile
	in.Flags(&a.asking, &a.behind, &p.PurgeOnDelete)
	p.KeyExpr, p.StripPrefix = string(in.Bytes()), string(in.Bytes())
	for _, d := range [...]*time.Duration{&p.Interval, &p.PropagationDelay, &p.TTL} {
		*d = time.Duration(in.Uvarint())
	}
	for _, n := range [...]*int{&p.SubIntervals, &p.Hot, &p.Warm} {
		*n = int(min(in.Uvarint(), math.MaxInt))
	}
	a.sent, a.eras = hlc.Time(in.Uvarint()), Eras{in.Uvarint(), in.Uvarint(), in.Uvarint()}
	a.sums, a.lack = readSummarized(&in), readLack(&in)
	if in.Failed || len(a.sums) == 0 || len(a.sums) > int(setCount) {
		return nil, errMalformed
	}
	for i, sum := range a.sums {
		if sum.Range != TimeRange(Set(i), sum.From.Time&^fraction, hlc.MaxTime) {
			return nil, errMalformed
		}
	}
	a.roster, err = membership.Decode(in.Rest)
	return a, err
}

// ownSums returns what this replica announces of its sets.
func ownSums(data Snapshot, history bool) ([]summarized, error) {
	var sums []summarized
	for set := Current; set == Current || set == History && history; set++ {
		r := TimeRange(set, firstSecond(data, set), hlc.MaxTime)
		sum, err := summarize(data, r)
		if err != nil {
			return nil, err
		}
		sums = append(sums, summarized{r, sum})
	}
	return sums, nil
}
