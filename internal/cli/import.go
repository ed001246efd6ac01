package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	_ "time/tzdata" // for --timezone on hosts without a zone database

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/netcore"
)

func (a *app) importCommand() *cobra.Command {
	var options samplefile.Options
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the rows of a CSV file or an export",
		Long: `Store the rows of a file, or of standard input for "-": JSON Lines from "varve
export", or CSV with the columns key, value and optionally timestamp.

A file is checked whole first, so a bad row stops the import before any write.
Running it again is safe: a row with a timestamp is the same event as before,
and a key's rows without one are skipped if they are its newest versions.`,
		Example: `  varve import shop.jsonl
  varve import readings.csv --timezone Europe/Paris --date-order dmy`,
	}
	acks := command.Flags().Uint16("acks", 1, "wait until `W` replicas have each row on disk")
	encoding := encodingFlag(command)
	zone := command.Flags().String("timezone", "", "the `ZONE` of times that name none, such as Europe/Paris or Local (default UTC)")
	choiceFlag(command, &options.DateOrder, "date-order", "how to read a date such as 01/02/2027", "dmy", "mdy")
	choiceFlag(command, &options.Decimal, "decimal", "read the value 1,234 as 1.234, or keep every value as it is", "comma", "keep")
	asClient(command, func(ctx context.Context, c *connection, args []string) (err error) {
		options.Encoding = netcore.ParseEncoding(*encoding)
		if *acks == 0 {
			return misuse("an import needs --acks of 1 or more")
		}
		if *zone != "" {
			if options.Zone, err = time.LoadLocation(*zone); err != nil {
				return misuse("--timezone: %w", err)
			}
		}
		name := args[0]
		if name == "-" {
			name = "standard input"
		}
		if err := a.importFile(ctx, c, args[0], options, int(*acks)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	command.ValidArgsFunction = nil
	return command
}

func (a *app) importFile(ctx context.Context, c *connection, name string, options samplefile.Options, acks int) error {
	input, size, loader := a.stdin, int64(0), newLoader(ctx, c, acks)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return errors.Unwrap(err) // the caller names the file
		}
		defer file.Close()
		input = file
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
			if options, err = a.checkFile(ctx, io.NewSectionReader(file, 0, size), options, loader); err != nil {
				return fmt.Errorf("%w\nNothing was imported", err)
			}
		}
	}
	var reader *samplefile.Reader
	err := a.readWithProgress("importing", input, size, func(r io.Reader) error {
		reader = samplefile.NewReader(r, options)
		return loader.finish(reader.Each(loader.add))
	})
	for _, note := range reader.Notes {
		a.say("note: %s", printable(note))
	}
	if err != nil {
		return fmt.Errorf("%w\nAt least %s had been imported; it is safe to run this again", err, count(loader.written.Load(), "row"))
	}
	if loader.unchanged > 0 {
		a.say("imported %s, and skipped %s already stored", count(loader.written.Load(), "row"), count(loader.unchanged, "row"))
	} else {
		a.say("imported %s", count(loader.written.Load(), "row"))
	}
	return nil
}

// checkFile reads every row, and returns the options that the rows settled.
func (a *app) checkFile(ctx context.Context, file *io.SectionReader, options samplefile.Options, loader *loader) (samplefile.Options, error) {
	// The node has the last word; this only spares it a doomed import.
	horizon := hlc.FromTime(time.Now().Add(time.Hour))
	var keys area
	unstamped, unordered := false, false
	pass := func(doing string, read func(io.Reader) error) error {
		return a.readWithProgress(doing, io.NewSectionReader(file, 0, file.Size()), file.Size(), read)
	}
	err := pass("checking", func(r io.Reader) error {
		reader := samplefile.NewReader(r, options)
		defer func() { options, unordered = reader.Options, reader.MayHideClash() }()
		return reader.Check(func(s *netcore.Sample, line int) error {
			if s.Timestamp.Time > horizon && !reader.Guessed() {
				return fmt.Errorf("line %d: the time %s is in the future, where it would win over every later write; check --timezone",
					line, s.Timestamp.Time.UTC().Format(time.RFC3339))
			}
			keys.add(s.Key)
			unstamped = unstamped || s.Timestamp.IsZero()
			return ctx.Err()
		})
	})
	if err == nil && unordered {
		err = pass("comparing rows", func(r io.Reader) error {
			return samplefile.FindClash(r, options)
		})
	}
	loader.vacant = err == nil && file.Size() > batchBytes && keys.isEmpty(ctx, loader.c)
	if err == nil && unstamped && !loader.vacant { // only now is it settled how values are read
		err = pass("comparing", func(r io.Reader) error {
			return samplefile.NewReader(r, options).Each(loader.preview)
		})
	}
	return options, err
}
