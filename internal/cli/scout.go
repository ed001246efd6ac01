package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config"
)

func (a *app) scoutCommand() *cobra.Command {
	var file, address, networkInterface string
	timeout := 2 * time.Second
	command := &cobra.Command{
		Use:   "scout",
		Short: "Find routers and peers by multicast",
		Long:  "Send multicast scouts, and print the id, mode and locators of each node that answers.",
		Example: `  varve scout
  varve scout --interface eth0 --timeout 5s`,
		Args: arguments,
		RunE: func(command *cobra.Command, _ []string) error {
			cfg, err := config.LoadClient(file)
			if err != nil {
				return err
			}
			group := cfg.Scouting.Multicast
			group.Address, group.Interface = cmp.Or(address, group.Address), cmp.Or(networkInterface, group.Interface)
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			found := false
			for hello, err := range netcore.Scout(ctx, group, netcore.Router, netcore.Peer) {
				if err != nil {
					return err
				}
				found = true
				if _, err := fmt.Fprintf(a.stdout, "%-32v  %-6v  %s\n", hello.ID, hello.Mode, printable(strings.Join(hello.Locators, " "))); err != nil {
					return err
				}
			}
			if !found {
				a.say("no node answered at %s; by default, a varve that listens on loopback only does not", group.Address)
			}
			return nil
		},
	}
	f := command.Flags()
	f.StringVarP(&file, "config", "c", "", "Zenoh configuration `FILE` with the settings of scouting.multicast")
	f.StringVar(&address, "address", "", "the multicast group's `IP:PORT` (default 224.0.0.224:7446)")
	f.StringVar(&networkInterface, "interface", "", "scout only on the interface `NAME`")
	f.Var(duration{&timeout}, "timeout", "how long to wait for answers")
	return command
}
