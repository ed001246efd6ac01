package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/status"
)

func (a *app) forgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "forget REPLICA",
		Short: "Strike off a replica that is gone for good",
		Long: `Strike off a replica that is gone for good, by its replica id or its node's id,
as "varve status" shows them. Nobody waits for it any longer, to join or to drop
tombstones. If it does return, it sets its data aside and rejoins empty.`,
		Example: `  varve forget 5f3a9c1e7b2d4f6081a3c5e7092b4d6f`,
	}
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		id, err := hlc.ParseID(strings.ToLower(args[0]))
		if err != nil {
			return usageError{err}
		}
		groups, err := c.replicaGroups(ctx, func(s *status.Storage) bool {
			return slices.ContainsFunc(s.Replication.Peers, func(p alignment.PeerStatus) bool { return p.Replica == id || p.Node == id })
		})
		if err == nil && len(groups) == 0 {
			return fmt.Errorf(`no other replica remembers %v; "varve status" lists those that are known`, id)
		}
		for _, g := range groups {
			err = errors.Join(err, c.command(ctx, g.node, replica.Command{Storage: g.Name, Forget: id}, func(count []byte) error {
				row(a.stdout, fmt.Sprintf("%s: forgot %s", g.KeyExpr, count))
				return nil
			}))
		}
		return err
	})
}

// hostedStorage is a storage, and the node to ask about it.
type hostedStorage struct {
	node hlc.ID
	*status.Storage
}

// storages lists those of every node in reach.
func (c *connection) storages(ctx context.Context) (all []hostedStorage, err error) {
	reports, err := c.reports(ctx, true)
	for _, report := range reports {
		var node status.Node
		if err := json.Unmarshal(report, &node); err != nil {
			return nil, fmt.Errorf("read a node's status: %w", err)
		}
		for i := range node.Storages {
			all = append(all, hostedStorage{node.ID, &node.Storages[i]})
		}
	}
	return all, err
}

// replicaGroups picks one suitable replica of each group, on the attached node
// where there is one.
func (c *connection) replicaGroups(ctx context.Context, suits func(*status.Storage) bool) (groups []hostedStorage, err error) {
	all, err := c.storages(ctx)
	for _, s := range all {
		if s.Replication == nil || s.Replication.Standing == membership.Stale || !suits(s.Storage) {
			continue
		}
		at := slices.IndexFunc(groups, func(g hostedStorage) bool { return g.Replication.Fingerprint == s.Replication.Fingerprint })
		if at < 0 {
			groups = append(groups, s)
		} else if s.node.String() == c.attachedID() {
			groups[at] = s
		}
	}
	slices.SortFunc(groups, func(a, b hostedStorage) int { return strings.Compare(a.KeyExpr, b.KeyExpr) })
	return groups, err
}

func (c *connection) command(ctx context.Context, node hlc.ID, command replica.Command, each func(payload []byte) error) error {
	payload, err := json.Marshal(command)
	if err != nil {
		return err
	}
	answered := false
	for reply, err := range c.Get(ctx, replica.CommandPrefix+node.String(), netcore.WithPayload(payload),
		netcore.WithIdleTimeout(c.timeout), netcore.WithConsolidation(netcore.ConsolidateNone)) {
		if answered = true; err == nil {
			err = each(reply.Payload)
		}
		if err != nil {
			return err
		}
	}
	if !answered {
		return fmt.Errorf("node %v did not answer", node)
	}
	return nil
}

func printReplication(w io.Writer, s *status.Storage) {
	r := s.Replication
	if r == nil {
		return
	}
	line := fmt.Sprintf("%s: this is replica %v, %s", s.Name, s.ReplicaID, r.Standing)
	if r.Awaited > 0 {
		line += fmt.Sprintf(`; it counts in quorums once it has pulled from %d more (or "varve forget" those that are gone)`, r.Awaited)
	}
	fmt.Fprintln(w)
	row(w, line)
	if len(r.Peers) > 0 {
		row(w, "REPLICA", "NODE", "STANDING", "DATA", "LAST CONTACT", "CLOCK")
	}
	for _, p := range r.Peers {
		data, clock := string(p.Agreement), "-"
		if p.Expected > 0 {
			data += fmt.Sprintf(", %s of %s", humanize.Comma(int64(p.Taken)), humanize.Comma(int64(p.Expected)))
		} else if p.Taken > 0 {
			data += ", " + humanize.Comma(int64(p.Taken))
		}
		if p.Standing != membership.Zenohd && p.Agreement != alignment.Unreachable {
			clock = fmt.Sprintf("%+.3fs", p.SkewSeconds)
		}
		row(w, p.Replica, p.Node, p.Standing, data, humanize.RelTime(p.LastContact, time.Now(), "ago", "ahead"), clock)
	}
	for _, p := range r.Peers {
		if p.LastError != "" {
			row(w, fmt.Sprintf("%s: the last pull from node %v failed: %s", s.Name, p.Node, p.LastError))
		}
	}
	for _, m := range r.Mismatches {
		row(w, fmt.Sprintf("%s: cannot align with node %v: %s", s.Name, m.Node, strings.Join(m.Settings, "; ")))
	}
	if r.UndeliveredHistory > 0 {
		row(w, fmt.Sprintf("%s: %d events of history were dropped before every replica had them", s.Name, r.UndeliveredHistory))
	}
	if r.LastError != "" {
		row(w, s.Name+": "+r.LastError)
	}
}
