package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
)

func (a *app) queryableCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "queryable KEYEXPR VALUE",
		Short: "Answer queries with a value, and print them",
		Long: `Answer each query with VALUE (text, @FILE or -), and print its selector and payload.
The reply's key is KEYEXPR or, if that has a wildcard, the query's.`,
		Example: "  varve queryable demo/answer 42",
	}
	encoding := encodingFlag(command)
	complete := command.Flags().Bool("complete", false, "declare that it has all that exists under KEYEXPR")
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		value, err := a.value(args[1])
		if err != nil {
			return err
		}
		var printing sync.Mutex
		_, err = c.Queryable(args[0], func(q *netcore.Query) {
			reply := &netcore.Sample{Key: args[0], Payload: value, Encoding: netcore.ParseEncoding(*encoding)}
			if keyexpr.IsWild(reply.Key) && !keyexpr.IsWild(q.Key) {
				reply.Key = q.Key
			}
			err := q.Reply(reply)
			printing.Lock()
			defer printing.Unlock()
			row(a.stdout, selector.With(q.Key, q.Parameters), describeValue(&netcore.Sample{Payload: q.Payload, Encoding: q.Encoding}))
			if err != nil {
				a.say("the reply was not sent: %v", err)
			}
		}, netcore.WithComplete(*complete))
		return a.hold(ctx, c, err, "answering "+args[0])
	})
}

// hold keeps a declaration, unless it failed with err, until ctx ends.
func (a *app) hold(ctx context.Context, c *connection, err error, doing string) error {
	if err == nil {
		a.announce(ctx, c, doing)
		<-ctx.Done()
	}
	return err
}

func (a *app) tokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "token KEY", Short: "Hold a liveliness token", Example: "  varve token robot/1/online"}
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		_, err := c.Liveliness().Token(args[0])
		return a.hold(ctx, c, err, "holding "+args[0])
	})
}

func (a *app) aliveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "alive [KEYEXPR]",
		Short: "List liveliness tokens",
		Example: `  varve alive
  varve alive 'robot/*/online' --watch`,
	}
	watch := command.Flags().Bool("watch", false, "keep running, and print + and - as tokens come and go")
	return asClient(command, func(ctx context.Context, c *connection, args []string) (err error) {
		expr := append(args, "**")[0]
		if *watch {
			_, err := c.Liveliness().Subscribe(expr, func(s *netcore.Sample) {
				fmt.Fprintln(a.stdout, map[netcore.Kind]string{netcore.Put: "+", netcore.Delete: "-"}[s.Kind], printable(s.Key))
			}, netcore.WithHistory())
			return a.hold(ctx, c, err, "watching "+expr)
		}
		for reply, failure := range c.Liveliness().Get(ctx, expr) {
			if failure != nil {
				err = errors.Join(err, failure)
			} else if _, failure = fmt.Fprintln(a.stdout, printable(reply.Key)); failure != nil {
				return failure
			}
		}
		return err
	})
}

func (a *app) infoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "info",
		Short:   "Show the Zenoh node at an endpoint, and its sessions",
		Example: "  varve info -e tcp/gateway:7447",
	}
	return asClient(command, func(ctx context.Context, c *connection, _ []string) (err error) {
		table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
		row(table, "this client", c.ID())
		for _, n := range c.Node().Neighbours() {
			row(table, "attached to", fmt.Sprintf("%v %v", n.Mode, n.ID))
			for _, link := range n.Links {
				row(table, "link", link.Local+" to "+link.Remote)
			}
			for reply, failure := range c.Get(ctx, fmt.Sprintf("@/%v/%v", n.ID, n.Mode)) {
				if failure == nil {
					failure = printAdminRecord(table, reply.Payload)
				}
				err = errors.Join(err, failure)
			}
		}
		return errors.Join(err, table.Flush())
	})
}

func printAdminRecord(w io.Writer, text []byte) error {
	var record struct {
		Version  string
		Metadata json.RawMessage
		Locators []string
		Sessions []struct{ Peer, Whatami string }
	}
	if err := json.Unmarshal(text, &record); err != nil {
		return fmt.Errorf("read the node's admin space: %w", err)
	}
	row(w, "version", record.Version)
	if metadata := string(record.Metadata); metadata != "" && metadata != "null" {
		row(w, "metadata", metadata)
	}
	for _, locator := range record.Locators {
		row(w, "listens on", locator)
	}
	for _, session := range record.Sessions {
		row(w, "session", session.Whatami+" "+session.Peer)
	}
	return nil
}
