// Package influxdb is the volume that keeps each event as a point in InfluxDB,
// in zenohd's form and with further fields for graphs. It writes through
// /api/v2/write and reads with InfluxQL, which 1.8 and 2.x both offer.
package influxdb

import (
	"fmt"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

// Settings are those of a volume and of one storage on it.
type Settings struct {
	// URL holds no user or password.
	URL string
	// V2 says that Database is a bucket of InfluxDB 2.x.
	V2       bool
	Database string
	// Admin creates and drops the database. User does everything else.
	Admin, User Account
	// Create allows creating a missing database.
	Create bool
	// DropDatabase makes Destroy drop the database, and not only its points.
	DropDatabase bool
	// TTL is the storage's. The database must keep points at least that long.
	TTL time.Duration
}

// Account is a user and password in 1.x, and an organization and token in 2.x.
type Account struct{ Name, Secret string }

// MaxValueSize is the most bytes of an event. In base64 they fit the 1 MiB that
// InfluxDB allows a field.
const MaxValueSize = 750_000

// Measurements of varve's own. No key has a "#".
const (
	ownPrefix           = "varve#"
	leaseMeasurement    = ownPrefix + "lease"
	wildcardMeasurement = ownPrefix + "wildcards"
	horizonsMeasurement = ownPrefix + "horizons"
	hashedPrefix        = ownPrefix + "key/"
)

// database is a spool.Remote.
type database struct {
	Settings
	storage     spool.Storage
	user, admin *client
	// slot is the time of this process's point of the lease, and won the last that counted.
	slot int64
	won  claim
	// Tidy goes round the stale keys, and is next due then.
	sweptUpTo string
	nextSweep time.Time
}

// New returns the remote in a database. It sends no request.
func New(settings Settings, storage spool.Storage) spool.Remote {
	settings.URL = strings.TrimSuffix(settings.URL, "/")
	return &database{
		Settings: settings, storage: storage,
		user: newClient(settings, settings.User), admin: newClient(settings, settings.Admin),
	}
}

func (d *database) Traits() spool.Traits {
	return spool.Traits{Volume: "influxdb", Place: fmt.Sprintf("InfluxDB database %s at %s", d.Database, d.URL), Interval: 250 * time.Millisecond}
}

func (d *database) Admit(e *backends.Event) error {
	if e.Size() > MaxValueSize {
		return fmt.Errorf("%w: a sample of %d bytes exceeds InfluxDB's limit of %d", backends.ErrTooLarge, e.Size(), MaxValueSize)
	}
	return nil
}

func (d *database) Close() {
	d.user.http.CloseIdleConnections()
	d.admin.http.CloseIdleConnections()
}
