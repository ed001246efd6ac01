package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Describe says what a server with this configuration does, as pairs of a
// subject and a line of text. It shows no secret.
func (c *Config) Describe() [][2]string {
	id := "kept in the data directory"
	if !c.Node.ID.IsZero() {
		id = c.Node.ID.String()
	}
	scouting := "off"
	if c.Node.Scouting.Multicast.Enabled {
		scouting = "on, at " + c.Node.Scouting.Multicast.Address
	}
	admin := "off"
	if granted := where(c.Admin.Read, "read") + where(c.Admin.Write, " write"); c.Admin.Enabled && granted != "" {
		admin = strings.Join(strings.Fields(granted), " and ")
	}
	lines := [][2]string{
		{"mode", c.Node.Mode.String()},
		{"id", id},
		{"data", c.DataDir},
		{"listen", describeEndpoints(c.Node.Listen)},
		{"connect", describeEndpoints(c.Node.Connect)},
		{"multicast scouting", scouting},
		{"http", c.HTTP.describe()},
		{"admin space", admin},
	}
	for _, s := range c.Storages {
		lines = append(lines, [2]string{"storage " + s.Name, s.Describe()})
	}
	if len(c.Storages) == 0 {
		lines = append(lines, [2]string{"storages", "none: a plain router"})
	}
	return lines
}

func describeEndpoints(endpoints []string) string {
	locators := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		locators[i] = Locator(endpoint)
	}
	return cmp.Or(strings.Join(locators, ", "), "none")
}

func (h *HTTP) describe() string {
	if h == nil {
		return "off"
	}
	return "http" + where(h.CertificateFile != "", "s") + "://" + h.Address
}

// Describe says in one line what the storage keeps, and where.
func (s *Storage) Describe() string {
	text := s.KeyExpr + " on " + s.Volume.Backend + where(s.Volume.Dir != "", " in "+s.Volume.Dir) +
		where(s.History, ", with history") + where(s.Complete, ", complete") + where(s.ReadOnly, ", read-only") +
		where(s.PurgeOnDelete, ", deletes purge") +
		where(s.MaxAge > 0, ", history for "+describeAge(s.MaxAge)) +
		where(s.MaxSize > 0, ", history up to "+humanize.Bytes(uint64(s.MaxSize))) +
		where(s.TTL > 0, ", values expire after "+describeAge(s.TTL)) +
		where(s.TombstoneAge > 0, ", tombstones for "+describeAge(s.TombstoneAge)) +
		where(s.Volume.Destroy, ", destroyed at each stop")
	if s.Replication != nil {
		text += fmt.Sprintf(", replicated every %v", s.Replication.Interval)
	}
	return text
}

func describeAge(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

func where(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
