package alignment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/hlc"
)

// Settings are the keys of a storage's "replication" section. Replicas meet
// only if they agree on all of them.
type Settings struct {
	// Interval is the time between two digests, and the unit of the eras.
	Interval time.Duration
	// SubIntervals is the number of parts that an interval is hashed in.
	SubIntervals int
	// Hot and Warm are the lengths of the two recent eras, in intervals.
	Hot, Warm int
	// PropagationDelay is how long a digest waits for samples in flight.
	PropagationDelay time.Duration
}

// DefaultSettings returns zenohd's defaults.
func DefaultSettings() Settings {
	return Settings{
		Interval:         10 * time.Second,
		SubIntervals:     5,
		Hot:              6,
		Warm:             30,
		PropagationDelay: 250 * time.Millisecond,
	}
}

// minInterval is the shortest interval that zenohd survives.
const minInterval = 3 * time.Millisecond

// Validate reports the first setting that cannot work, by its name in a config
// file. zenohd also refuses a propagation_delay above half the interval, but
// only one that was written out, so that check belongs to the file's reader.
func (s Settings) Validate() error {
	switch {
	case s.Interval < minInterval:
		return fmt.Errorf("interval is %v, and must be at least %v", s.Interval, minInterval)
	case s.SubIntervals < 1 || int64(s.SubIntervals) > s.Interval.Milliseconds():
		return fmt.Errorf("sub_intervals is %d, and must be from 1 to the interval in milliseconds (%d)",
			s.SubIntervals, s.Interval.Milliseconds())
	case s.Hot < 0:
		return errors.New("hot must not be negative")
	case s.Warm < 0:
		return errors.New("warm must not be negative")
	case s.PropagationDelay < 0:
		return errors.New("propagation_delay must not be negative")
	}
	return nil
}

// ConfigFingerprint names the group of replicas that hold keyExpr with these
// settings. It equals that of a zenohd built for a 64-bit machine.
func (s Settings) ConfigFingerprint(keyExpr, stripPrefix string) uint64 {
	b := []byte(keyExpr + stripPrefix)
	for _, word := range []int64{
		s.Interval.Milliseconds(), 0, // durations are 128 bits wide
		int64(s.SubIntervals), int64(s.Hot), int64(s.Warm),
		s.PropagationDelay.Milliseconds(), 0,
	} {
		b = binary.LittleEndian.AppendUint64(b, uint64(word))
	}
	return xxh3.Hash(b)
}

// EventFingerprint is zenohd's hash of one event. The key is the one left by
// strip_prefix (empty if nothing is left), or a wildcard's whole expression.
// It allocates only for keys of more than 232 bytes.
func EventFingerprint(strippedKey string, ts hlc.Timestamp) uint64 {
	var stack [256]byte
	b := append(stack[:0], strippedKey...)
	b = binary.LittleEndian.AppendUint64(b, uint64(ts.Time))
	return xxh3.Hash(append(b, ts.ID[:]...))
}
