package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

func (a *app) exportCommand() *cobra.Command {
	format := "jsonl"
	command := &cobra.Command{
		Use:   "export SELECTOR",
		Short: "Write samples to standard output, for import or a spreadsheet",
		Long: `Write what a selector matches to standard output. It reads from a zenohd too.

JSON Lines keep each sample whole: payload, encoding, timestamp, attachment and
source. CSV is for spreadsheets, and marks cells that they would run as formulas.`,
		Example: `  varve export 'shop/**' > shop.jsonl
  varve export 'sensors/**' --history > sensors.jsonl
  varve export 'sensors/**?_time=[now(-1d)..]' --format csv > today.csv
  varve export 'shop/**' -e tcp/old-zenohd:7447 | varve import -`,
	}
	choiceFlag(command, &format, "format", "the format to write", "jsonl", "csv")
	history := command.Flags().Bool("history", false, "export every version and the deletes, not only current values")
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		query := args[0]
		if _, parameters := selector.Split(query); *history {
			for _, addition := range [][2]string{{"_time", "_time=[..]"}, {"_deletes", "_deletes"}} {
				if !selector.Parameters(parameters).Has(addition[0]) {
					query = selector.With(query, addition[1])
				}
			}
		}
		var out output = samplefile.NewJSONWriter(a.stdout)
		if format == "csv" {
			out = samplefile.NewCSVWriter(a.stdout)
		}
		stop := func() {}
		if terminalWidth(a.stdout) == 0 {
			p := a.startProgress("exporting", 0, "sample")
			out, stop = counted{out, p}, p.stop
		}
		// Consolidation would hold the whole result in memory.
		n, err := c.copyReplies(ctx, out, query, netcore.WithConsolidation(netcore.ConsolidateNone))
		stop()
		if err != nil {
			return fmt.Errorf("the export is incomplete after %s: %w", count(n, "sample"), err)
		}
		a.say("exported %s", count(n, "sample"))
		return nil
	})
}

type counted struct {
	output
	progress *progress
}

func (c counted) Write(s *netcore.Sample) error {
	c.progress.done.Add(1)
	return c.output.Write(s)
}
