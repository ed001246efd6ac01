package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/status"
)

// restorePoll is how often a repair looks whether the rebuilt storages are whole.
const restorePoll = 100 * time.Millisecond

func (a *app) verifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check each storage for damage, and compare every value across its replicas",
		Example: `  varve verify
  varve verify --repair`,
	}
	repair := command.Flags().Bool("repair", false, "rebuild damaged storages, and give every replica the version that most hold")
	return asClient(command, func(ctx context.Context, c *connection, _ []string) error {
		all, err := c.storages(ctx)
		if err == nil && len(all) == 0 {
			return errors.New("no storage can be reached")
		}
		damaged, failure := a.checkAll(ctx, c, all, *repair)
		groups, listErr := c.replicaGroups(ctx, func(*status.Storage) bool { return true })
		err = errors.Join(err, failure, listErr)
		for _, g := range groups {
			err = errors.Join(err, a.verify(ctx, c, g, *repair))
		}
		if *repair && len(damaged) > 0 {
			damaged, failure = a.checkAll(ctx, c, damaged, false)
			err = errors.Join(err, failure)
		}
		advice := "--repair restores it from its replicas, or else keeps what can be read"
		if *repair {
			advice = "no replica in reach has what is damaged, so write those keys again"
		}
		for _, s := range damaged {
			err = errors.Join(err, fmt.Errorf("storage %s on node %v is damaged; %s", s.Name, s.node, advice))
		}
		return err
	})
}

// checkAll returns the storages that are left with damage.
func (a *app) checkAll(ctx context.Context, c *connection, all []hostedStorage, repair bool) (damaged []hostedStorage, err error) {
	var rebuilt []hostedStorage
	for _, s := range all {
		place := fmt.Sprintf("storage %s on node %v", s.Name, s.node)
		last, failure := c.report(ctx, s, replica.Command{Check: true, Repair: repair}, func(r *replica.Report) {
			if r.Damage != "" {
				row(a.stdout, place+": "+r.Damage)
			}
		})
		switch {
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("check node %v: %w", s.node, failure))
		case last.Rebuilt && s.Replicated && s.Replication.Standing != membership.Alone:
			row(a.stdout, place+": rebuilt; its replicas restore what was damaged")
			rebuilt = append(rebuilt, s)
		case last.Rebuilt:
			row(a.stdout, place+": rebuilt without what was damaged, as it has no replica")
		case last.Findings > 0:
			damaged = append(damaged, s)
		}
	}
	for _, s := range rebuilt {
		err = errors.Join(err, c.awaitRestored(ctx, s))
	}
	return damaged, err
}

// awaitRestored waits while a rebuilt replica makes progress with its pulls.
func (c *connection) awaitRestored(ctx context.Context, rebuilt hostedStorage) error {
	var taken uint64
	for progress := time.Now(); time.Since(progress) < c.timeout; time.Sleep(restorePoll) {
		all, err := c.storages(ctx)
		if err != nil {
			return err
		}
		for _, s := range all {
			if s.node != rebuilt.node || s.Name != rebuilt.Name || s.Replication == nil {
				continue
			}
			pulling := slices.ContainsFunc(s.Replication.Peers, func(p alignment.PeerStatus) bool { return p.Agreement == alignment.CatchingUp })
			if s.Replication.Standing != membership.Joining && !pulling {
				return nil
			}
			if s.Replication.EventsTaken != taken {
				taken, progress = s.Replication.EventsTaken, time.Now()
			}
		}
	}
	return fmt.Errorf(`storage %s on node %v is not restored yet; "varve status" says what it waits for`, rebuilt.Name, rebuilt.node)
}

// report runs a command that is answered with reports, and returns the last.
func (c *connection) report(ctx context.Context, s hostedStorage, command replica.Command, each func(*replica.Report)) (last replica.Report, err error) {
	command.Storage = s.Name
	err = c.command(ctx, s.node, command, func(payload []byte) error {
		last = replica.Report{}
		defer each(&last)
		return json.Unmarshal(payload, &last)
	})
	if err == nil && !last.Done {
		err = errors.New("it was cut short")
	}
	return last, err
}

func (a *app) verify(ctx context.Context, c *connection, g hostedStorage, repair bool) error {
	last, err := c.report(ctx, g, replica.Command{Repair: repair}, func(r *replica.Report) {
		if f := r.Finding; f != nil {
			row(a.stdout, fmt.Sprintf("%s at %v: %s", f.Key, f.Timestamp, describeFinding(f)))
		}
	})
	if err != nil {
		return fmt.Errorf("verify %s: %w", g.KeyExpr, err)
	}
	row(a.stdout, fmt.Sprintf("%s: %d events on %d replicas, %d different, %d repaired", g.KeyExpr, last.Compared, last.Replicas, last.Findings, last.Repaired))
	if len(last.Skipped) > 0 {
		row(a.stdout, fmt.Sprintf("%s: not compared: %s", g.KeyExpr, strings.Join(last.Skipped, ", ")))
	}
	if last.Findings > last.Repaired && repair {
		return fmt.Errorf("a zenohd replica of %s differs, and cannot be repaired; write those keys again", g.KeyExpr)
	} else if last.Findings > last.Repaired {
		return fmt.Errorf("the replicas of %s differ; --repair keeps the version of the nodes named first", g.KeyExpr)
	}
	return nil
}

func describeFinding(f *replica.Finding) string {
	text := fmt.Sprintf("held by %v", f.Agree)
	if len(f.Differ) > 0 {
		text += fmt.Sprintf(", different on %v", f.Differ)
	}
	if len(f.Lack) > 0 {
		text += fmt.Sprintf(", missing on %v", f.Lack)
	}
	if f.History {
		text += " (history)"
	}
	return text
}
