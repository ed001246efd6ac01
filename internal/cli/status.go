package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/status"
)

func (a *app) statusCommand() *cobra.Command {
	format := "table"
	command := &cobra.Command{
		Use:   "status",
		Short: "Show a node's storages, replicas and links",
		Example: `  varve status
  varve status --all --format json`,
	}
	choiceFlag(command, &format, "format", "how to print it; json is a line for each node", "table", "json")
	all := command.Flags().Bool("all", false, "show every varve node that can be reached")
	return asClient(command, func(ctx context.Context, c *connection, _ []string) error {
		reports, err := c.reports(ctx, *all)
		for i, report := range reports {
			if format == "json" {
				_, failure := fmt.Fprintf(a.stdout, "%s\n", report)
				err = errors.Join(err, failure)
				continue
			}
			var node status.Node
			if err := json.Unmarshal(report, &node); err != nil {
				return fmt.Errorf("read a node's status: %w", err)
			}
			if i > 0 {
				fmt.Fprintln(a.stdout)
			}
			err = errors.Join(err, printStatus(a.stdout, &node))
		}
		return err
	})
}

// reports asks the attached node or, if that is not a varve, all behind it.
func (c *connection) reports(ctx context.Context, all bool) (reports [][]byte, err error) {
	node := "*"
	if !all {
		node = c.attachedID()
	}
	for reply, failure := range c.Get(ctx, status.KeyPrefix+node, netcore.WithTarget(netcore.All)) {
		if err = errors.Join(err, failure); failure == nil {
			reports = append(reports, reply.Payload)
		}
	}
	switch {
	case len(reports) > 0 || err != nil:
		return reports, err
	case !all:
		return c.reports(ctx, true)
	}
	return nil, errors.New(`no varve node answered; for another Zenoh router, try "varve info"`)
}

func printStatus(w io.Writer, node *status.Node) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row(t, "node", fmt.Sprintf("%v, a %s, varve %s, up %v", node.ID, node.Mode, node.Version, time.Since(node.Started).Round(time.Second)))
	row(t, "listens on", strings.Join(node.Locators, ", "))
	row(t, "routed", fmt.Sprintf("%d samples (%d dropped), %d queries (%d timed out)",
		node.Routing["samples"], node.Routing["dropped_samples"], node.Routing["queries"], node.Routing["query_timeouts"]))
	clients := 0
	for _, n := range node.Neighbours {
		if n.Mode == netcore.Client.String() {
			clients++
		} else {
			row(t, "linked to", fmt.Sprintf("%s %v at %s", n.Mode, n.ID, strings.Join(n.Links, ", ")))
		}
	}
	row(t, "clients", clients)
	if len(node.Storages) == 0 {
		row(t, "storages", "none")
		return t.Flush()
	}
	fmt.Fprintln(t)
	row(t, "STORAGE", "KEY EXPRESSION", "VOLUME", "KEYS", "TOMBSTONES", "HISTORY", "QUEUED", "DROPPED")
	for _, s := range node.Storages {
		history := "-"
		if s.History {
			history = fmt.Sprintf("%s (%s)", humanize.Comma(s.HistoryEvents), humanize.Bytes(uint64(s.HistoryBytes)))
		}
		row(t, s.Name, s.KeyExpr, s.Volume, humanize.Comma(s.Keys), humanize.Comma(s.Tombstones), history, s.Queued, s.Dropped)
	}
	for i := range node.Storages {
		printStorageDetails(t, &node.Storages[i])
	}
	return t.Flush()
}

func printStorageDetails(w io.Writer, s *status.Storage) {
	if s.LastError != "" {
		row(w, s.Name+": last error: "+s.LastError)
	}
	if spool := s.Spool; spool != nil {
		row(w, fmt.Sprintf("%s: %s lags by %.1f s, with %s changes (%s) in the spool",
			s.Name, spool.Place, spool.LagSeconds, humanize.Comma(int64(spool.PendingEvents)), humanize.Bytes(spool.PendingBytes)))
		if spool.Error != "" {
			row(w, s.Name+": "+spool.Error)
		}
	}
	printReplication(w, s)
}

// row writes one line of a table.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}
