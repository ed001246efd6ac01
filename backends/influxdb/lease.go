package influxdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/backends/spool"
)

// InfluxDB cannot compare and swap. So each process writes the lease to a point
// of its own, with a turn one higher than it has read, and then reads again. It
// has won if no other point has reached that turn, and of two that race at least
// one sees the other. The lease is the point with the highest turn.
//
// A process writes its point again and again, just after the start of the hour,
// which no retention policy refuses.

const (
	// maxClaims is how many of the newest points are looked at.
	maxClaims = 64
	// slotSpread is the range of nanoseconds from which a point's time is drawn.
	slotSpread = 1 << 24
)

var errUnreadable = errors.New("what is written to it cannot be read back; " +
	"in InfluxDB 2.x, the default DBRP mapping of that name must lead to the bucket of that name")

// claim is one process's copy of the lease.
type claim struct {
	at, turn int64
	note     string
}

// claims returns the newest first.
func (d *database) claims(ctx context.Context) (all []claim, err error) {
	statement := fmt.Sprintf("SELECT note,turn FROM %s ORDER BY time DESC LIMIT %d", quoteName(leaseMeasurement), maxClaims)
	err = d.user.query(ctx, func(r *row) error {
		all = append(all, claim{r.integer("time"), r.integer("turn"), r.text("note")})
		return nil
	}, statement)
	return all, err
}

// ReadLease returns a version that has the newest point's time, and the lease's
// turn and text.
func (d *database) ReadLease(ctx context.Context) (lease []byte, version string, err error) {
	all, err := d.claims(ctx)
	if err != nil || len(all) == 0 {
		return nil, "", err
	}
	best := all[0]
	for _, c := range all[1:] {
		// A tie is a race whose loser has not stepped back yet. Only its winner knows that it is one.
		if c.turn > best.turn || c.turn == best.turn && (c == d.won || best.at == d.slot && best != d.won) {
			best = c
		}
	}
	if best.note != "" {
		lease = []byte(best.note)
	}
	return lease, fmt.Sprintf("%d %d %s", all[0].at, best.turn, best.note), nil
}

func (d *database) WriteLease(ctx context.Context, lease []byte, version string) error {
	var read claim
	if parts := strings.SplitN(version, " ", 3); len(parts) == 3 {
		read.at, _ = strconv.ParseInt(parts[0], 10, 64) // ReadLease wrote both
		read.turn, _ = strconv.ParseInt(parts[1], 10, 64)
		read.note = parts[2]
	}
	// The time must not go back, even for a node whose clock is behind.
	if least := max(read.at, thisHour()); d.slot < least {
		d.slot = least + 1 + rand.Int64N(slotSpread)
	}
	mine := claim{d.slot, read.turn + 1, strings.TrimSpace(string(lease))}
	if err := d.writeClaim(ctx, mine); err != nil {
		return err
	}
	all, err := d.claims(ctx)
	if err != nil {
		return err
	}
	err = errUnreadable
	for _, c := range all {
		if c == mine {
			err = nil
		} else if c.turn >= mine.turn {
			return cmp.Or(d.writeClaim(ctx, claim{mine.at, read.turn, read.note}), spool.ErrLeaseChanged)
		}
	}
	if err == nil {
		d.won = mine
	}
	return err
}

func (d *database) writeClaim(ctx context.Context, c claim) error {
	return d.user.write(ctx, fmt.Sprintf("%s note=%s,turn=%di %d", leaseMeasurement, appendText(nil, c.note), c.turn, c.at))
}

func thisHour() int64 { return time.Now().Truncate(time.Hour).UnixNano() }
