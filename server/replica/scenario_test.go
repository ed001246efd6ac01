package replica

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

// TestScenarios runs the scripts in testdata. A line is a command, its words,
// and after "=>" the result that it must have. Nodes are A, B, C and so on.
func TestScenarios(t *testing.T) {
	for _, file := range must.Get(filepath.Glob("testdata/*.txt")) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			var s script
			for i, line := range strings.Split(string(must.Get(os.ReadFile(file))), "\n") {
				command, want, _ := strings.Cut(line, "=>")
				if words := strings.Fields(command); len(words) > 0 && words[0] != "#" {
					if got := s.do(words[0], words[1:]); got != strings.TrimSpace(want) {
						t.Fatalf("%s:%d: %s\ngot: %s", file, i+1, line, got)
					}
				}
			}
		})
	}
}

type script struct {
	*world
	stamps  byte
	rebuild func()
}

func (s *script) node(name string) *node { return s.nodes[name[0]-'A'] }

func nameOf(node hlc.ID) string { return string(rune('A' + node[0] - 1)) }

// event reads KEY, a value or "-" for a delete, and an optional age.
func (s *script) event(n *node, words []string) backends.Event {
	at := n.clock()
	if len(words) > 2 {
		at = simStart.Add(-must.Get(time.ParseDuration(words[2])))
	}
	s.stamps++
	e := backends.Event{Key: words[0], Kind: backends.Delete, Timestamp: hlc.Timestamp{Time: hlc.FromTime(at), ID: hlc.ID{s.stamps}}}
	if words[1] != "-" {
		e.Kind, e.Payload = backends.Put, []byte(words[1])
	}
	return e
}

func (s *script) do(command string, words []string) string {
	switch command {
	case "world": // begins anew, in the dialect "zenohd" or "varve"
		s.world = newWorld(1)
		s.stock = words[0] == "zenohd"
	case "add": // a node that is cut off, with settings
		config := simConfig()
		var skew time.Duration
		for _, setting := range words {
			name, value, _ := strings.Cut(setting, "=")
			*map[string]*time.Duration{
				"tombstones": &config.TombstoneAge, "retention": &config.MaxAge, "skew": &skew, "interval": &config.Replication.Interval,
			}[name] = must.Get(time.ParseDuration(value))
		}
		config.History = config.MaxAge > 0
		n := s.add(config)
		n.side, n.skew = len(s.nodes), skew
		n.start()
	case "link": // the named nodes with each other, and with no other
		side := int(s.random.Int32())
		for _, name := range words {
			s.node(name).move(side)
		}
	case "run":
		s.bytes, s.largest, s.queries = 0, 0, 0
		s.run(must.Get(time.ParseDuration(words[0])))
	case "below": // the last run's "bytes", "largest" message or "queries"
		if got := map[string]int{"bytes": s.bytes, "largest": s.largest, "queries": s.queries}[words[0]]; got >= must.Get(strconv.Atoi(words[1])) {
			return strconv.Itoa(got)
		}
	default:
		return s.doOn(s.node(words[0]), command, words[1:])
	}
	return ""
}

func (s *script) doOn(n *node, command string, words []string) string {
	switch command {
	case "write":
		n.apply(s.event(n, words))
		must.Do(n.disk.Sync())
	case "publish": // a write that every node hears live
		e := s.event(n, words)
		for _, to := range s.nodes {
			to.apply(e)
			must.Do(to.disk.Sync())
		}
	case "fill": // PREFIX COUNT STEP: that many keys, STEP apart, going back from an hour ago
		events, step := make([]backends.Event, must.Get(strconv.Atoi(words[1]))), must.Get(time.ParseDuration(words[2]))
		for i := range events {
			at := hlc.FromTime(simStart.Add(-time.Hour - time.Duration(i)*step))
			events[i] = backends.Event{Key: fmt.Sprint(words[0], "/", i), Timestamp: hlc.Timestamp{Time: at, ID: hlc.ID{1}}, Value: backends.Value{Payload: []byte("v")}}
		}
		n.apply(events...)
	case "stop":
		n.crash()
	case "start":
		n.start()
	case "wipe":
		n.crash()
		n.wipe()
		n.id[1]++ // the node's id went with the disk
		n.start()
	case "limit": // of the bytes of a value on its volume
		n.limit = must.Get(strconv.Atoi(words[0]))
	case "offer": // a write that it may refuse
		if !n.offer(s.event(n, words)) {
			return "refused"
		}
	case "vouches":
		return strconv.FormatBool(n.vouches(words[0], false))
	case "upload":
		s.rebuild = n.upload()
	case "rebuild": // from the last upload, on a new node
		n.crash()
		s.rebuild()
		n.id[1]++
		n.start()
	case "salvage": // a stopped node, whose named keys are damaged
		n.salvage(words)
	case "forget":
		var err error
		if n.step(n.engine, func(e *alignment.Engine) { _, err = e.Forget(n.clock(), s.node(words[0]).replica) }); err != nil {
			return "refused"
		}
	case "values":
		return strings.Join(n.values(), " ")
	case "was": // KEY AGE: the value that it had then
		if value, known := n.at(words[0], hlc.FromTime(simStart.Add(-must.Get(time.ParseDuration(words[1]))))); known {
			return value
		}
		return "unknown"
	case "keys":
		return strconv.Itoa(len(n.values()))
	case "tombstones":
		snapshot := must.Get(n.ledger.Snapshot())
		defer snapshot.Close()
		return fmt.Sprint(must.Get(snapshot.Totals()).Tombstones)
	case "standing":
		return string(n.engine.Status().Standing)
	case "peers", "skew":
		var peers []string
		for _, p := range n.engine.Status().Peers {
			if command == "skew" {
				peers = append(peers, fmt.Sprintf("%s %.0fs", nameOf(p.Node), p.SkewSeconds))
			} else {
				peers = append(peers, nameOf(p.Node)+" "+string(p.Agreement))
			}
		}
		slices.Sort(peers)
		return strings.Join(peers, ", ")
	case "mismatches":
		var all []string
		for _, m := range n.engine.Status().Mismatches {
			all = append(all, nameOf(m.Node)+" "+strings.Join(m.Settings, "; "))
		}
		return strings.Join(all, ", ")
	default:
		return "unknown command"
	}
	return ""
}

// salvage does what a server does with a damaged store.
func (n *node) salvage(lost []string) {
	damaged := ordered.New(n.disk)
	n.wipe()
	l := must.Get(ledger.Salvage(damaged, ordered.New(n.disk), n.config.LedgerSettings(), func(visit func(*backends.Event) error) error {
		_, err := ordered.Salvage(context.Background(), damaged, func(e *backends.Event) error {
			if slices.Contains(lost, e.Key) {
				return nil
			}
			return visit(e)
		})
		return err
	}))
	must.Do(LegacyOf(damaged).PassTo(l))
	n.replica = l.ReplicaID()
	n.mount()
}

// A put, its delete and a later wildcard put start on three replicas, which meet in pairs.
func TestWildcardPutRevivesNothingInAnyOrderOfDelivery(t *testing.T) {
	pairs := [][]string{{"A", "B"}, {"A", "C"}, {"B", "C"}}
	for _, dialect := range []string{"varve", "zenohd"} {
		for order := range 27 {
			var s script
			s.do("world", []string{dialect})
			for _, write := range []string{"A r/k 1 3h", "B r/k - 2h", "C r/** 3 1h"} {
				s.do("add", nil)
				s.do("write", strings.Fields(write))
			}
			for _, nodes := range [][]string{pairs[order%3], pairs[order/3%3], pairs[order/9], {"A", "B", "C"}} {
				s.do("link", nodes)
				s.run(3 * time.Second)
			}
			for _, n := range s.nodes {
				if values := n.values(); len(values) > 0 {
					t.Fatalf("%s, order %d: %s holds %q", dialect, order, nameOf(n.id), values)
				}
			}
		}
	}
}
