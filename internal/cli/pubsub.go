package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/netcore"
)

const (
	// maxLine bounds a line that "pub -" reads.
	maxLine = 64 << 20
	// liveFlush is how long a live sample may wait to be printed with others.
	liveFlush = 20 * time.Millisecond
)

// value returns what an argument stands for: a file's content for @FILE, all
// of standard input for "-", else itself.
func (a *app) value(arg string) ([]byte, error) {
	if arg == "-" {
		return io.ReadAll(a.stdin)
	}
	if name, ok := strings.CutPrefix(arg, "@"); ok {
		content, err := os.ReadFile(name)
		if err != nil {
			err = fmt.Errorf("%w; a value that starts with @ names a file, so pipe such text in with -", err)
		}
		return content, err
	}
	return []byte(strings.TrimPrefix(arg, valueMark)), nil
}

func encodingFlag(command *cobra.Command) *string {
	return command.Flags().String("encoding", "text/plain", "the value's `ENCODING`, such as application/json")
}

func (a *app) pubCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pub KEY VALUE",
		Short: "Publish, with no acknowledgement",
		Long:  `Publish a value, as any Zenoh client would. With "-" as the value, publish each line of standard input.`,
		Example: `  varve pub robot/1/battery 0.82
  tail -f readings.log | varve pub robot/1/log -`,
	}
	encoding := encodingFlag(command)
	return asClient(command, func(ctx context.Context, c *connection, args []string) (err error) {
		sample := &netcore.Sample{Key: args[0], Encoding: netcore.ParseEncoding(*encoding)}
		if args[1] != "-" {
			if sample.Payload, err = a.value(args[1]); err != nil {
				return err
			}
			return c.Publish(sample)
		}
		// A read of standard input cannot be interrupted, so it is left behind.
		ended := make(chan error, 1)
		go func() { ended <- publishLines(c, sample, a.stdin) }()
		select {
		case err = <-ended:
		case <-ctx.Done():
		}
		return err
	})
}

func publishLines(c *connection, sample *netcore.Sample, input io.Reader) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), maxLine+len("\n"))
	// ScanLines alone would search a long line from its start after each read.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	for n := 1; lines.Scan(); n++ {
		sample.Payload = lines.Bytes()
		if err := c.Publish(sample); err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than %d MiB; \"varve put KEY -\" sends all input as one value", maxLine>>20)
	}
	return lines.Err()
}

func (a *app) subCommand() *cobra.Command {
	format := "table"
	command := &cobra.Command{
		Use:   "sub KEYEXPR",
		Short: "Print samples as they are published",
		Example: `  varve sub 'robot/*/battery'
  varve sub 'shop/**' --format jsonl --count 10`,
	}
	choiceFlag(command, &format, "format", "how to print samples", "table", "jsonl", "csv", "raw")
	limit := command.Flags().Uint("count", 0, "stop after `N` samples")
	return asClient(command, func(ctx context.Context, c *connection, args []string) error {
		return a.follow(ctx, newOutput(a.stdout, format, true), *limit, func(each func(*netcore.Sample)) (*netcore.Subscriber, error) {
			subscriber, err := c.Subscribe(args[0], each)
			if err == nil {
				a.announce(ctx, c, "subscribed to "+args[0])
			}
			return subscriber, err
		})
	})
}

// announce says what a command that keeps running does, once that is true, and
// from then on says when its link breaks.
func (a *app) announce(ctx context.Context, c *connection, doing string) {
	_, _ = c.OnConnectivity(func(change netcore.Connectivity) { // it fails only on a closed session
		if change.Connected {
			a.say("connected again")
		} else if !c.closing.Load() {
			a.say("the link to the node is down; trying again")
		}
	})
	// The node answers this only after it has taken the declarations before it.
	for range c.Liveliness().Get(ctx, "@varve/nothing") {
	}
	a.say("%s; Ctrl-C stops", doing)
}

// follow prints a subscription until ctx ends, or limit samples came if it is not 0.
func (a *app) follow(ctx context.Context, out output, limit uint, subscribe func(func(*netcore.Sample)) (*netcore.Subscriber, error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex // guards out and the three below
	var seen uint
	var failure error
	var pending *time.Timer
	flush := func() {
		mu.Lock()
		defer mu.Unlock()
		if pending != nil {
			pending, failure = nil, cmp.Or(failure, out.Flush())
		}
		if failure != nil {
			stop()
		}
	}
	subscriber, err := subscribe(func(s *netcore.Sample) {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		if pending == nil {
			pending = time.AfterFunc(liveFlush, flush)
		}
		if seen, failure = seen+1, out.Write(s); seen == limit || failure != nil {
			stop()
		}
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	err = subscriber.Close()
	flush()
	mu.Lock()
	defer mu.Unlock()
	return cmp.Or(failure, err)
}
