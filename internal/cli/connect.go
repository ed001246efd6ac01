package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/config"
)

const defaultTimeout = 10 * time.Second

// connection is a client command's session with one node.
type connection struct {
	*netcore.Session
	timeout time.Duration
	closing atomic.Bool
}

// asClient makes command connect to a node, and call run.
func asClient(command *cobra.Command, run func(ctx context.Context, c *connection, args []string) error) *cobra.Command {
	var endpoints []string
	var file string
	timeout := defaultTimeout
	f := command.Flags()
	f.StringArrayVarP(&endpoints, "connect", "e", nil, "reach a node at `ENDPOINT` (default $VARVE_CONNECT, else "+config.DefaultEndpoint+")")
	f.StringVarP(&file, "config", "c", "", "Zenoh configuration `FILE` with credentials and TLS settings")
	f.Var(duration{&timeout}, "timeout", "give up after this long without progress")
	command.Args = arguments
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, args []string) error {
		session, err := dial(command.Context(), file, endpoints, timeout)
		if err != nil {
			return err
		}
		c := &connection{Session: session, timeout: timeout}
		err = run(command.Context(), c, args)
		c.closing.Store(true)
		if errors.Is(err, netcore.ErrTimeout) {
			err = fmt.Errorf("%w; --timeout waits longer than %v", err, timeout)
		}
		return errors.Join(err, session.Close())
	}
	return command
}

func dial(ctx context.Context, file string, endpoints []string, timeout time.Duration) (*netcore.Session, error) {
	cfg, err := config.LoadClient(file)
	if err != nil {
		return nil, err
	}
	if list := cmp.Or(strings.Join(endpoints, ","), os.Getenv("VARVE_CONNECT")); list != "" || len(cfg.Connect) == 0 {
		cfg.Connect = nil
		for endpoint := range strings.SplitSeq(cmp.Or(list, config.DefaultEndpoint), ",") {
			cfg.Connect = append(cfg.Connect, strings.TrimSpace(endpoint))
		}
	}
	var locators []string
	for _, endpoint := range cfg.Connect {
		if err := config.CheckEndpoint(endpoint); err != nil {
			return nil, usageError{err}
		}
		locators = append(locators, config.Locator(endpoint))
	}
	cfg.QueryTimeout = timeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	session, err := netcore.Open(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a node at %s: %w\nStart one with \"varve serve\", or name another with -e ENDPOINT",
			strings.Join(locators, " or "), err)
	}
	return session, nil
}

// duration is a flag in the form of a selector (2.5, 500ms) or of Go (1m30s).
type duration struct{ value *time.Duration }

func (d duration) String() string { return d.value.String() }
func (d duration) Type() string   { return "DURATION" }

func (d duration) Set(text string) (err error) {
	if *d.value, err = time.ParseDuration(text); err != nil {
		*d.value, err = selector.ParseDuration(text)
	}
	if err == nil && *d.value <= 0 {
		err = errors.New("want a time above zero")
	}
	return err
}

// attachedID returns the id of the node at the other end, or "0" once it is gone.
func (c *connection) attachedID() string {
	if neighbours := c.Node().Neighbours(); len(neighbours) > 0 {
		return neighbours[0].ID.String()
	}
	return "0"
}
