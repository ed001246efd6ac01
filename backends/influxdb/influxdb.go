// Package influxdb is the volume that keeps each event as a point in InfluxDB,
// in zenohd's form and with further fields for graphs. It writes through
// /api/v2/write and reads with InfluxQL, which 1.8 and 2.x both offer.
package influxdb

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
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

func (d *database) Prepare(ctx context.Context, create bool) error {
	exists := false
	if err := d.user.query(ctx, "SHOW DATABASES", func(r *row) error {
		exists = exists || r.text("name") == d.Database
		return nil
	}); err != nil {
		return err
	}
	switch {
	case exists:
		return d.checkRetention(ctx)
	case !create:
		return errors.New("it does not exist")
	case !d.Create:
		return errors.New("it does not exist; create it, or set create_db: true")
	case d.V2:
		return d.admin.createBucket(ctx)
	}
	statements := []string{"CREATE DATABASE " + quoteName(d.Database)}
	if d.User.Name != "" && d.User.Name != d.Admin.Name {
		statements = append(statements, fmt.Sprintf("GRANT ALL ON %s TO %s", quoteName(d.Database), quoteName(d.User.Name)))
	}
	return d.admin.run(ctx, statements)
}

// checkRetention refuses a database that would drop what the storage still has.
func (d *database) checkRetention(ctx context.Context) error {
	return d.user.query(ctx, "SHOW RETENTION POLICIES ON "+quoteName(d.Database), func(r *row) error {
		if r.value("default") != true {
			return nil
		}
		kept, err := time.ParseDuration(r.text("duration"))
		if err == nil && kept > 0 && (d.TTL == 0 || d.TTL > kept) {
			err = fmt.Errorf("it drops points after %v, current values and deletes too; "+
				"set the storage's ttl to at most that, or let the database keep points for ever and use retention", kept)
		}
		return err
	})
}

// A note is a text that is written again and again. It lies at the start of the
// hour, so that it overwrites itself and no retention policy refuses it.
func noteLine(measurement, text string) string {
	line := appendText([]byte(measurement+" note="), text)
	return string(strconv.AppendInt(append(line, ' '), time.Now().Truncate(time.Hour).UnixNano(), 10))
}

func (d *database) ReadLease(ctx context.Context) (lease []byte, version string, err error) {
	err = d.user.query(ctx, "SELECT note FROM "+quoteName(leaseMeasurement)+" ORDER BY time DESC LIMIT 1", func(r *row) error {
		lease, version = []byte(r.text("note")), strconv.FormatInt(r.integer("time"), 10)
		return nil
	})
	return lease, version, err
}

// WriteLease cannot compare: the last writer wins, and the other finds that out
// when it reads the lease again, before it serves. A version is the point's
// time, which must not go back for a node whose clock is behind.
func (d *database) WriteLease(ctx context.Context, lease []byte, version string) error {
	line := noteLine(leaseMeasurement, strings.TrimSpace(string(lease)))
	if at := strings.LastIndexByte(line, ' ') + 1; line[at:] < version {
		line = line[:at] + version
	}
	return d.user.write(ctx, line)
}

func (d *database) Destroy(ctx context.Context, _ *spool.Catalog) error {
	switch {
	case !d.DropDatabase:
		return d.user.run(ctx, []string{"DELETE FROM /.*/"})
	case d.V2:
		return d.admin.dropBucket(ctx)
	}
	return d.admin.run(ctx, []string{"DROP DATABASE " + quoteName(d.Database)})
}

var nameEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// quoteName returns an InfluxQL identifier.
func quoteName(name string) string { return `"` + nameEscaper.Replace(name) + `"` }

func (c *client) createBucket(ctx context.Context) error {
	return c.manage(ctx, "POST", "/api/v2/buckets", map[string]any{"orgID": c.account.Name, "name": c.database, "retentionRules": []any{}}, nil)
}

func (c *client) dropBucket(ctx context.Context) error {
	var found struct{ Buckets []struct{ ID string } }
	search := url.Values{"orgID": {c.account.Name}, "name": {c.database}}
	if err := c.manage(ctx, "GET", "/api/v2/buckets?"+search.Encode(), nil, &found); err != nil || len(found.Buckets) == 0 {
		return err
	}
	return c.manage(ctx, "DELETE", "/api/v2/buckets/"+url.PathEscape(found.Buckets[0].ID), nil, nil)
}
