package influxdb

import (
	"encoding/binary"
	"math"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

// The first byte of a key in the catalog says what the entry is.
const (
	fieldSpace  = "f" // measurement → graphFields
	seriesSpace = "k" // key → series
	staleSpace  = "s" // key → while it has points to sweep, a time that none of them is after
)

// encodeStale counts down from the end of time, so that a bare 1 covers any point.
func encodeStale(until int64) []byte { return binary.AppendUvarint(nil, uint64(math.MaxInt64-until)) }

// staleUntil returns zero if key has nothing to sweep.
func staleUntil(c *spool.Catalog, key string) int64 {
	if before, n := binary.Uvarint(c.Get(staleSpace + key)); n > 0 {
		return math.MaxInt64 - int64(before)
	}
	return 0
}

// series is what the catalog knows of one key's points. Times are nanoseconds.
type series struct {
	measurement string
	// newest is the time of the newest history point, plus one; zero for none.
	newest int64
	// record is the time of the record's point, or of the mark that there is none.
	record int64
	// ownPoint says that this point is not one of history.
	ownPoint bool
	dropped  bool
}

func (d *database) seriesOf(c *spool.Catalog, key string) series {
	b := c.Get(seriesSpace + key)
	if len(b) == 0 {
		return series{measurement: d.measurementOf(key)}
	}
	in := binenc.Reader{Rest: b}
	s := series{string(in.Bytes()), int64(in.Uvarint()), int64(in.Uvarint()), in.Byte() != 0, in.Byte() != 0}
	if in.Failed {
		c.Fail()
	}
	return s
}

func (s *series) encode() []byte {
	b := binary.AppendUvarint(binary.AppendUvarint(binenc.AppendBytes(nil, s.measurement), uint64(s.newest)), uint64(s.record))
	for _, flag := range []bool{s.ownPoint, s.dropped} {
		if b = append(b, 0); flag {
			b[len(b)-1] = 1
		}
	}
	return b
}
