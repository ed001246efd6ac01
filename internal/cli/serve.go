package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/logging"
	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/server"
	"github.com/varve-io/varve/server/config"
)

func (a *app) serveCommand() *cobra.Command {
	var flags config.Flags
	logFormat, logLevel, cpuProfile, salvage := "text", "", "", false
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a router with storages",
		Long: `Run a Zenoh router with storages, replication and a REST API.

Without -c it listens on tcp/127.0.0.1:7447, serves HTTP on 127.0.0.1:8000 and
stores what --store names. With -c, a zenohd configuration file decides, and the
other flags change it.`,
		Example: `  varve serve --store 'shop/**' -l tcp/0.0.0.0:7447      # the first host
  varve serve --store 'shop/**' -e tcp/first:7447        # a replica on another
  varve serve --store 'sensors/**' --history --retention 30d
  varve serve -c zenohd.json5`,
		Version: version.String(),
		Args:    arguments,
		RunE: func(command *cobra.Command, _ []string) error {
			level, err := logging.ParseLevel(cmp.Or(logLevel, os.Getenv("RUST_LOG")))
			if err != nil && logLevel != "" { // RUST_LOG may be meant for another program
				return usageError{err}
			}
			cfg, err := config.Load(flags)
			if err != nil {
				return err
			}
			cfg.Salvage = salvage
			if cfg.Node.Logger, err = logging.New(a.stderr, logFormat, level); err != nil {
				return err
			}
			if cpuProfile != "" {
				file, err := os.Create(cpuProfile)
				if err != nil {
					return err
				}
				defer file.Close()
				if err := pprof.StartCPUProfile(file); err != nil {
					return err
				}
				defer pprof.StopCPUProfile()
			}
			s, err := server.New(cfg)
			if err != nil {
				return err
			}
			return s.Run(command.Context())
		},
	}
	command.Flags().StringVarP(&flags.File, "config", "c", "", "zenohd configuration `FILE`: JSON5, JSON or YAML")
	addServerFlags(command, &flags)
	command.Flags().BoolVar(&salvage, "salvage", false, "keep what can be read of a store that is too damaged to open")
	choiceFlag(command, &logFormat, "log-format", "how to write the log", "text", "json")
	command.Flags().StringVar(&logLevel, "log-level", "", "`LEVEL`: debug, info, warn or error (default $RUST_LOG, else info)")
	command.Flags().StringVar(&cpuProfile, "cpu-profile", "", "write a CPU profile of the whole run to `FILE`, for go tool pprof")
	command.Flags().BoolP("version", "V", false, "print the version")
	return command
}

func addServerFlags(command *cobra.Command, flags *config.Flags) {
	f := command.Flags()
	f.SortFlags = false
	f.StringVar(&flags.Data, "data", "", "data `DIR` (default $ZENOH_HOME/varve, else ~/.zenoh/varve)")
	f.StringArrayVar(&flags.Store, "store", nil, "store `KEYEXPR`, complete and replicated (repeatable)")
	choiceFlag(command, &flags.Volume, "volume", "where --store keeps data (default pebble)", "memory", "pebble", "bbolt", "fs")
	f.BoolVar(&flags.History, "history", false, "keep every version, not only the latest")
	f.StringArrayVar(&flags.Retention, "retention", nil, "keep history up to a `BOUND`, such as 30d or 20GB (repeatable; implies --history)")
	f.StringVar(&flags.TTL, "ttl", "", "let values expire at an `AGE`, such as 24h")
	choiceFlag(command, &flags.OnDelete, "on-delete", "what a delete does to a key's history (default keep_history)", "keep_history", "purge")
	f.StringVar(&flags.Tombstones, "tombstones", "", "forget deletes that every replica has at an `AGE`, such as 90d")

	f.StringArrayVarP(&flags.Listen, "listen", "l", nil, "listen on `ENDPOINT` (repeatable)")
	f.StringArrayVarP(&flags.Connect, "connect", "e", nil, "connect to `ENDPOINT` (repeatable)")
	f.StringVarP(&flags.ID, "id", "i", "", "the node's id, in `HEX` (default: kept in the data directory)")
	f.StringVar(&flags.RESTHTTPPort, "rest-http-port", "", "serve HTTP on a loopback `PORT`, on IP:PORT, or none")
	f.StringVar(&flags.AdminspacePermissions, "adminspace-permissions", "", "`RIGHTS` on the admin space: r, w, rw or none (default r)")
	f.BoolVar(&flags.NoMulticastScouting, "no-multicast-scouting", false, "do not scout or answer scouts by multicast")
	f.BoolVar(&flags.NoTimestamp, "no-timestamp", false, "do not stamp samples (a plain router only)")
	f.StringArrayVar(&flags.Cfg, "cfg", nil, "set `PATH:JSON5`, such as metadata/site:7, after all else (repeatable)")
	f.StringArrayVarP(&flags.Plugins, "plugin", "P", nil, "require the plugin `NAME`: rest or storage_manager")
	f.StringArrayVar(&flags.PluginSearchDirs, "plugin-search-dir", nil, "a `DIR` of zenohd plugins; has no effect")
}

func (a *app) configCommand() *cobra.Command {
	var flags config.Flags
	check := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a configuration file, and print what it would do",
		Long: `Check a configuration file, and print what "varve serve -c FILE" would do.
It opens no port and no data, so it is safe beside a running node.`,
		Example: "  varve config check zenohd.json5",
		Args:    arguments,
		RunE: func(_ *cobra.Command, args []string) error {
			flags.File = args[0]
			cfg, err := config.Load(flags)
			if err != nil {
				return err
			}
			for _, notice := range slices.Concat(cfg.Notices, cfg.Hints) {
				a.say("note: %s", printable(notice))
			}
			table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
			for _, line := range cfg.Describe() {
				fmt.Fprintf(table, "%s\t%s\n", printable(line[0]), printable(line[1]))
			}
			return table.Flush()
		},
	}
	addServerFlags(check, &flags)
	command := &cobra.Command{
		Use: "config", Short: "Work with configuration files",
		RunE: func(*cobra.Command, []string) error { return usageError{errors.New("want: varve config check FILE")} },
	}
	command.AddCommand(check)
	return command
}
