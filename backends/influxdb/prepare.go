package influxdb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/varve-io/varve/backends/spool"
)

func (d *database) Prepare(ctx context.Context, create bool) error {
	exists, kept, err := d.retention(ctx)
	switch {
	case err != nil:
		return err
	case exists:
		return d.checkRetention(kept)
	case !create:
		return errors.New("it does not exist")
	case !d.Create:
		return errors.New("it does not exist; create it, or set create_db: true")
	case d.V2:
		return d.admin.manage(ctx, "POST", "/api/v2/buckets", map[string]any{"orgID": d.Admin.Name, "name": d.Database, "retentionRules": []any{}}, nil)
	}
	statements := []string{"CREATE DATABASE " + quoteName(d.Database)}
	if d.User.Name != "" && d.User.Name != d.Admin.Name {
		statements = append(statements, fmt.Sprintf("GRANT ALL ON %s TO %s", quoteName(d.Database), quoteName(d.User.Name)))
	}
	return d.admin.run(ctx, statements...)
}

// retention tells how long the database keeps points; zero is for ever.
func (d *database) retention(ctx context.Context) (exists bool, kept time.Duration, err error) {
	if d.V2 {
		// Its InfluxQL calls every retention endless.
		b, err := d.user.findBucket(ctx)
		for _, rule := range b.RetentionRules {
			kept = max(kept, time.Duration(rule.EverySeconds)*time.Second)
		}
		return b.ID != "", kept, err
	}
	if err := d.user.query(ctx, func(r *row) error {
		exists = exists || r.text("name") == d.Database
		return nil
	}, "SHOW DATABASES"); err != nil || !exists {
		return false, 0, err
	}
	err = d.user.query(ctx, func(r *row) (err error) {
		if r.flag("default") {
			kept, err = time.ParseDuration(r.text("duration"))
		}
		return err
	}, "SHOW RETENTION POLICIES ON "+quoteName(d.Database))
	return true, kept, err
}

// checkRetention refuses a database that would drop what the storage still has.
func (d *database) checkRetention(kept time.Duration) error {
	if kept > 0 && (d.TTL == 0 || d.TTL > kept) {
		return fmt.Errorf("its retention policy drops points after %v, current values and deletes too; "+
			"set the storage's ttl to at most that, or let the database keep points for ever and use retention", kept)
	}
	return nil
}

func (d *database) Destroy(ctx context.Context) error {
	switch {
	case !d.DropDatabase:
		return d.user.run(ctx, "DELETE FROM /.*/")
	case !d.V2:
		return d.admin.run(ctx, "DROP DATABASE "+quoteName(d.Database))
	}
	b, err := d.admin.findBucket(ctx)
	if b.ID == "" {
		return err
	}
	return d.admin.manage(ctx, "DELETE", "/api/v2/buckets/"+url.PathEscape(b.ID), nil, nil)
}

// bucket is what 2.x has in place of a database.
type bucket struct {
	ID             string
	RetentionRules []struct{ EverySeconds int64 }
}

// findBucket returns the zero bucket if there is none.
func (c *client) findBucket(ctx context.Context) (bucket, error) {
	var found struct{ Buckets []bucket }
	err := c.manage(ctx, "GET", "/api/v2/buckets?"+url.Values{"orgID": {c.account.Name}, "name": {c.database}}.Encode(), nil, &found)
	switch {
	case errors.Is(err, errNotFound):
		return bucket{}, nil
	case err != nil || len(found.Buckets) == 0:
		return bucket{}, err
	}
	return found.Buckets[0], nil
}

// manage calls the JSON API of 2.x.
func (c *client) manage(ctx context.Context, method, path string, input, output any) error {
	ctx, cancel := spool.Deadline(ctx, 0)
	defer cancel()
	var text []byte
	if input != nil {
		text, _ = json.Marshal(input) // a map of strings always encodes
	}
	body, err := c.send(ctx, method, path, "application/json", bytes.NewReader(text))
	if err != nil {
		return err
	}
	defer body.Close()
	if output == nil {
		return nil
	}
	return json.NewDecoder(body).Decode(output)
}
