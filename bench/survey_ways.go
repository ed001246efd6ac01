package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

// The interfaces. byZenoh is the stock Rust client.
const (
	byGo    = "go"
	byZenoh = "zenoh"
	byREST  = "rest"
	byCLI   = "cli"
)

// checkEvery is how many replies are counted for each that is looked into.
const checkEvery = 16

// read is a get and its right answer.
type read struct {
	// expr is empty for a random key each time.
	expr, parameters string
	replies          int
	// Each reply is a sample of its key, with a number from first to below end.
	first, end int
}

func (s *site) checkReply(r read, key string, value []byte) {
	if n := s.number(value); n < r.first || r.end > 0 && n >= r.end || key != s.key(n) {
		s.failf("%s has the wrong value %.100q", key, value)
	}
}

// get returns the median time of r.
func (s *site) get(way string, r read) float64 {
	if way == byZenoh {
		settings := args{"parameters": r.parameters, "replies": r.replies, "check": checkEvery, "seconds": s.cellTime().Seconds()}
		if strings.Contains(r.parameters, "_agg") {
			settings["check"] = 0
		}
		return s.stock(r.expr, settings)
	}
	return s.median(func(int) (took time.Duration) {
		sel, replies := selector.With(cmp.Or(r.expr, s.key(rand.IntN(s.keys))), r.parameters), 0
		switch way {
		case byGo:
			took = s.clock(func() error {
				for reply, err := range s.client.Get(context.Background(), sel) {
					if s.check(err); replies%checkEvery == 0 {
						s.checkReply(r, reply.Key, reply.Payload)
					}
					replies++
				}
				return nil
			})
		case byREST:
			took = s.request(http.MethodGet, sel, nil)
			replies = s.checkEntries(r)
		case byCLI:
			took = s.command(s.server, nil, "get", sel, "--format", "jsonl")
			replies = s.checkEntries(r)
		}
		if replies != r.replies {
			s.failf("%s gave %d replies, not %d", sel, replies, r.replies)
		}
		return took
	})
}

// checkEntries checks the last output, a JSON array or JSON Lines, and counts its entries.
func (s *site) checkEntries(r read) (entries int) {
	for text := range bytes.SplitSeq(s.output.Bytes(), []byte(`{"key":`)) {
		if entries++; entries%checkEvery == 2 {
			entry := gjson.Parse(`{"key":` + string(text))
			value := []byte(entry.Get("value").Raw)
			if !hasJSON(s.surveyCase) {
				value, _ = base64.StdEncoding.DecodeString(entry.Get("value").Str) // the check fails on nothing
			}
			s.checkReply(r, entry.Get("key").Str, value)
		}
	}
	return entries - 1
}

// stock returns the median time of the load client's queries.
func (s *site) stock(expr string, settings args) float64 {
	if expr != "" {
		settings["query"] = expr
	}
	if settings["parameters"] == "" {
		delete(settings, "parameters")
	}
	_, o := s.run(s.server, "get", s.series(), settings)
	return o.P50
}

// write returns the time of one acknowledged write. A put has the value of sample n.
func (s *site) write(way string, kind backends.Kind, expr string, n, acks int) time.Duration {
	var value []byte
	if kind == backends.Put {
		value = s.value(n)
	}
	parameters := fmt.Sprintf("_op=%v;_acks=%d", kind, acks)
	switch way {
	case byREST:
		return s.request(http.MethodPost, expr+"?"+parameters, value)
	case byCLI:
		line := map[backends.Kind][]string{
			backends.Put: {"put", expr, "-"}, backends.Delete: {"delete", expr}, backends.Purge: {"delete", expr, "--purge"},
		}[kind]
		return s.command(s.server, value, append(line, "--acks", fmt.Sprint(acks))...)
	case byZenoh:
		return time.Duration(1e9 * s.stock(expr, args{"parameters": parameters, "write": true, "replies": 1, "count": 1}))
	}
	return s.clock(func() error {
		_, err := s.client.Write(context.Background(), &backends.Event{Key: expr, Kind: kind, Value: backends.Value{Payload: value}}, acks)
		return err
	})
}

// request times an HTTP request, and leaves the body in s.output.
func (s *site) request(method, sel string, body []byte) time.Duration {
	key, parameters := selector.Split(sel)
	request, err := http.NewRequest(method, s.server.URL+"/"+key+"?"+url.PathEscape(parameters), bytes.NewReader(body))
	s.check(err)
	s.output.Reset()
	return s.clock(func() error {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if _, err = s.output.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", response.Status, &s.output)
		}
		return err
	})
}

func (s *site) commandLine(server *rig.Server, line ...string) *exec.Cmd {
	program, err := rig.Varve()
	s.check(err)
	cmd := exec.Command(program, line...)
	cmd.Env = append(cmd.Environ(), "VARVE_CONNECT="+server.Endpoint)
	return cmd
}

// command times a command of varve, and leaves what it printed in s.output.
func (s *site) command(server *rig.Server, input []byte, line ...string) time.Duration {
	var messages bytes.Buffer
	cmd := s.commandLine(server, line...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &s.output, &messages
	s.output.Reset()
	return s.clock(func() error {
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w: %s", err, &messages)
		}
		return nil
	})
}

// subscribe returns once a subscription to key stands. The function that it
// returns waits for so many samples.
func (s *site) subscribe(way, key string, samples int) (wait func() error) {
	switch way {
	case byREST:
		request, err := http.NewRequest(http.MethodGet, s.server.URL+"/"+key, nil)
		s.check(err)
		request.Header.Set("Accept", "text/event-stream")
		response, err := (&http.Client{Timeout: rig.Patience}).Do(request) //nolint:bodyclose // awaitLines does
		s.check(err)
		return awaitLines(response.Body, 3*samples)
	case byCLI:
		cmd := s.commandLine(s.server, "sub", key, "--format", "jsonl", "--count", fmt.Sprint(samples))
		output, err := cmd.StdoutPipe()
		s.check(err)
		process := s.start(cmd)
		s.check(process.Await(rig.Patience, func() bool { return strings.Contains(process.Log.String(), "subscribed") }))
		return awaitLines(output, samples)
	}
	var seen atomic.Int64
	done, session := make(chan struct{}), s.connect(s.server)
	_, err := session.Subscribe(key, func(sample *netcore.Sample) {
		if len(sample.Payload) == s.valueSize && seen.Add(1) == int64(samples) {
			close(done)
		}
	})
	s.check(err)
	for range session.Get(context.Background(), probeKey) { // answered after the declaration
	}
	return func() error {
		select {
		case <-done:
			return nil
		case <-time.After(rig.Patience):
			return fmt.Errorf("%d of %d samples came", seen.Load(), samples)
		}
	}
}

func awaitLines(stream io.ReadCloser, lines int) (wait func() error) {
	ended := make(chan error, 1)
	go func() {
		defer stream.Close()
		input := bufio.NewReaderSize(stream, 1<<20)
		for lines > 0 {
			if _, err := input.ReadSlice('\n'); err == nil {
				lines--
			} else if !errors.Is(err, bufio.ErrBufferFull) {
				ended <- fmt.Errorf("%d lines are missing: %w", lines, err)
				return
			}
		}
		ended <- nil
	}()
	return func() error { return <-ended }
}
