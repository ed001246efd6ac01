package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
)

// maxErrors bounds the error replies of one query that are reported.
const maxErrors = 10

func (c *connection) client() *client.Client { return client.New(c.Session, c.timeout) }

// writeFlags are those of put and delete.
type writeFlags struct {
	acks      uint16
	timestamp hlc.Timestamp
}

func addWriteFlags(command *cobra.Command) *writeFlags {
	w := &writeFlags{}
	command.Flags().Uint16Var(&w.acks, "acks", 1, "wait until `W` replicas have it on disk; 0 waits for none")
	command.Flags().TextVar(&w.timestamp, "timestamp", hlc.Timestamp{}, "the write's `TIME`: RFC 3339, or Zenoh's time/id (default: now)")
	return w
}

func (a *app) write(ctx context.Context, c *connection, e *backends.Event, flags *writeFlags) error {
	e.Timestamp = flags.timestamp
	if flags.acks == 0 {
		if e.Kind == backends.Purge {
			return misuse("--purge needs --acks of 1 or more")
		}
		return c.Publish(new(storage.SampleOf(e)))
	}
	ack, err := c.client().Write(ctx, e, int(flags.acks))
	if errors.Is(err, fault.Unavailable) {
		return fmt.Errorf("%w\n\"varve status\" shows what is stored; --acks 0 publishes without waiting for a storage", err)
	}
	if err == nil && terminalWidth(a.stderr) > 0 {
		a.say("%v on %s at %s", e.Kind, count(ack.Acks, "replica"), ack.Timestamp.Time.UTC().Format(time.RFC3339Nano))
	}
	return err
}

func (a *app) putCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "put KEY VALUE",
		Short: "Store a value, and wait until it is on disk",
		Long:  `Store a value, and wait until it is on disk. VALUE is text, @FILE, or "-" for standard input.`,
		Example: `  varve put shop/open yes
  varve put shop/logo @logo.png --encoding image/png
  varve put shop/till/1 '{"total": 12.5}' --encoding application/json --acks 2`,
	}
	flags, encoding := addWriteFlags(command), encodingFlag(command)
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		payload, err := a.value(args[1])
		if err != nil {
			return err
		}
		value := backends.Value{Payload: payload, Encoding: backends.Encoding(netcore.ParseEncoding(*encoding))}
		return a.write(ctx, c, &backends.Event{Key: args[0], Value: value}, flags)
	})
}

func (a *app) deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete KEYEXPR",
		Short: "Delete keys, and wait until that is on disk",
		Example: `  varve delete shop/open
  varve delete 'visitors/42/**' --purge`,
	}
	flags := addWriteFlags(command)
	purge := command.Flags().Bool("purge", false, "erase the history too")
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		e := &backends.Event{Key: args[0], Kind: backends.Delete}
		if *purge {
			e.Kind = backends.Purge
		}
		return a.write(ctx, c, e, flags)
	})
}

var (
	targets        = map[string]netcore.Target{"best-matching": netcore.BestMatching, "all": netcore.All, "all-complete": netcore.AllComplete}
	consolidations = map[string]netcore.Consolidation{
		"none": netcore.ConsolidateNone, "monotonic": netcore.ConsolidateMonotonic, "latest": netcore.ConsolidateLatest,
	}
)

func (a *app) getCommand() *cobra.Command {
	format, target, consolidation := "table", "best-matching", "auto"
	command := &cobra.Command{
		Use:   "get SELECTOR",
		Short: "Read current values or history",
		Long: `Read what a selector matches: a key expression, then optionally "?" and
parameters separated by ";".

  _time=[now(-1h)..]   the samples of a time range; _deletes adds deletes
  _at=2027-01-02       the state as it was then
  _last=10             the newest samples of each key
  _limit=100           one page; _after=KEY and _after_time=T resume
  _agg=mean            or count, min, max, sum, first, last; with _every=1m and _field=a.b
  level<0.5            a filter on a JSON field, or on "value"`,
		Example: `  varve get 'shop/**'
  varve get 'shop/**' --complete 2
  varve get 'robot/*/battery?level<0.5' --format jsonl
  varve get 'robot/1/battery?_time=[now(-1d)..];_agg=mean;_every=10m;_field=level' --format plot`,
	}
	complete := command.Flags().Uint16("complete", 0, "take the newest answer among `N` complete replicas, or fail")
	choiceFlag(command, &target, "target", "which queryables answer", "best-matching", "all", "all-complete")
	choiceFlag(command, &consolidation, "consolidation", "how replies on one key are merged", "auto", "none", "monotonic", "latest")
	choiceFlag(command, &format, "format", "how to print replies", "table", "jsonl", "csv", "raw", "plot")
	payload := command.Flags().String("payload", "", "send `VALUE` (text, @FILE or -) with the query")
	encoding := encodingFlag(command)
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		query, opts := args[0], []netcore.Option{netcore.WithTarget(targets[target])}
		if command.Flags().Changed("complete") {
			query = selector.With(query, fmt.Sprint("_complete=", *complete))
		}
		if mode, chosen := consolidations[consolidation]; chosen {
			opts = append(opts, netcore.WithConsolidation(mode))
		}
		if command.Flags().Changed("payload") {
			body, err := a.value(*payload)
			if err != nil {
				return err
			}
			opts = append(opts, netcore.WithPayload(body), netcore.WithEncoding(netcore.ParseEncoding(*encoding)))
		}
		n, err := c.copyReplies(ctx, newOutput(a.stdout, format, false), query, opts...)
		if n == 0 && err == nil && terminalWidth(a.stderr) > 0 {
			a.say("nothing matches %s", query)
		}
		return err
	})
}

// copyReplies writes every reply to out, and returns their number and the errors among them.
func (c *connection) copyReplies(ctx context.Context, out output, query string, opts ...netcore.Option) (n int64, _ error) {
	var errs []error
	for reply, err := range c.client().Get(ctx, query, opts...) {
		if err != nil {
			errs = append(errs[:min(len(errs), maxErrors-1)], err)
			continue
		}
		if err := out.Write(&reply.Sample); err != nil {
			return n, err
		}
		n++
	}
	return n, errors.Join(append(errs, out.Flush())...)
}
