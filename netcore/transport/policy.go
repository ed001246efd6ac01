package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// minRetry keeps a period of zero from spinning.
const minRetry = 10 * time.Millisecond

// Policy says how hard to try an endpoint.
type Policy struct {
	// Timeout is how long to keep trying: zero for one try, negative for ever.
	Timeout time.Duration
	// ExitOnFailure makes the caller wait for the outcome, and fail with it.
	ExitOnFailure bool
	Retry         Retry
}

// Retry spaces tries: the pause starts at Initial and grows by Factor up to Max.
type Retry struct {
	Initial, Max time.Duration
	Factor       float64
}

var defaultRetry = Retry{Initial: time.Second, Max: 4 * time.Second, Factor: 2}

// DefaultListenPolicy tries once, and fails.
func DefaultListenPolicy() Policy { return Policy{ExitOnFailure: true, Retry: defaultRetry} }

// DefaultConnectPolicy has a client try once and fail, and other nodes try for
// ever in the background.
func DefaultConnectPolicy(mode wire.Mode) Policy {
	if mode == wire.Client {
		return Policy{ExitOnFailure: true, Retry: defaultRetry}
	}
	return Policy{Timeout: -1, Retry: defaultRetry}
}

// persist calls try until it succeeds or the policy gives up, and returns the
// last error.
func (p Policy) persist(ctx context.Context, try func(context.Context) error) error {
	if p.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.Timeout)
		defer cancel()
	}
	pause := max(p.Retry.Initial, minRetry)
	var last error
	for {
		err := try(ctx)
		if err == nil || p.Timeout == 0 || errors.Is(err, ErrSelf) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err // it says more than the deadline does
		}
		// Nodes that lost each other at one moment should not return in step.
		if !sleep(ctx, pause-rand.N(pause/10)) {
			return last
		}
		pause = time.Duration(min(float64(pause)*max(p.Retry.Factor, 1), float64(24*time.Hour)))
		if p.Retry.Max > 0 {
			pause = max(min(pause, p.Retry.Max), minRetry)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// target is an endpoint with what its metadata and options say.
type target struct {
	endpoint link.Endpoint
	affinity affinity
	policy   Policy
}

func (m *Manager) parseTargets(endpoints []string, p Policy) ([]target, error) {
	targets := make([]target, len(endpoints))
	for i, text := range endpoints {
		var err error
		if targets[i], err = m.config.parseTarget(text, p); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// CheckEndpoint reports what Listen or Connect would find wrong with an
// endpoint's text, without touching the network.
func (c *Config) CheckEndpoint(text string) error {
	_, err := c.parseTarget(text, Policy{})
	return err
}

func (c *Config) parseTarget(text string, p Policy) (target, error) {
	e, err := link.ParseEndpoint(text)
	if err == nil {
		err = c.Link.Check(e)
	}
	if err != nil {
		return target{}, err
	}
	own, affinityErr := affinityOf(e)
	exit, exitErr := e.Options.Bool("exit_on_failure", p.ExitOnFailure)
	initial, initialErr := e.Options.Int("retry_period_init_ms", int(p.Retry.Initial.Milliseconds()))
	longest, longestErr := e.Options.Int("retry_period_max_ms", int(p.Retry.Max.Milliseconds()))
	if factor, set := e.Options["retry_period_increase_factor"]; set {
		if p.Retry.Factor, err = strconv.ParseFloat(factor, 64); err != nil {
			err = fmt.Errorf("option retry_period_increase_factor is %q: want a number", factor)
		}
	}
	if err := errors.Join(affinityErr, exitErr, initialErr, longestErr, err); err != nil {
		return target{}, fmt.Errorf("endpoint %s: %w", e, err)
	}
	p.ExitOnFailure = exit
	p.Retry.Initial, p.Retry.Max = time.Duration(initial)*time.Millisecond, time.Duration(longest)*time.Millisecond
	return target{e, own, p}, nil
}
