package admin

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/selector"
)

const openMetrics = "application/openmetrics-text; version=1.0.0; charset=utf-8"

func longVersion() string { return "varve " + version.String() + " built with " + runtime.Version() }

func (s *Space) answerNode(r replier) {
	if !r.wanted() {
		return
	}
	sessions, plugins := []object{}, object{}
	for _, n := range s.Node.Neighbours() {
		links := []object{}
		for _, link := range n.Links {
			links = append(links, object{"src": link.Local, "dst": link.Remote})
		}
		session := object{"peer": n.ID, "whatami": n.Mode.String(), "links": links, "shm": false, "weight": nil, "region": s.region(n.Mode)}
		if w := n.Weight; w != nil {
			session["weight"] = object{"src_weight": orNull(w.Own), "dst_weight": orNull(w.Theirs), "actual_weight": int(w.Actual + 0.5)}
		}
		sessions = append(sessions, session)
	}
	for _, plugin := range s.Config().Plugins {
		plugins[plugin.ID] = object{"name": plugin.Name, "path": builtIn}
	}
	r.json(object{
		"zid": s.Node.ID(), "version": longVersion(), "metadata": s.Config().Metadata,
		"locators": append([]string{}, s.Node.Locators()...), "sessions": sessions, "plugins": plugins,
	})
}

// region is Zenoh's name for the side of this node that a neighbour is on.
func (s *Space) region(neighbour netcore.Mode) string {
	if own := s.Node.Mode(); neighbour == own || neighbour == netcore.Router || own == netcore.Client {
		return "north"
	}
	return "south:0:" + neighbour.String()
}

func (s *Space) answerRouting(r replier) {
	tables := s.Node.Routing()
	// A router also stands for those that are attached to it.
	declared := func(kind routing.Kind) map[string]routing.Sources {
		all := tables.Declared(kind)
		for key, sources := range all {
			if s.Node.Mode() == netcore.Router && len(sources.Clients)+len(sources.Peers) > 0 && !slices.Contains(sources.Routers, s.Node.ID()) {
				sources.Routers = append(sources.Routers, s.Node.ID())
				all[key] = sources
			}
		}
		return all
	}
	for _, table := range []struct {
		name string
		list func(routing.Kind) map[string]routing.Sources
		kind routing.Kind
	}{
		{"subscriber", declared, routing.Subscriber},
		{"queryable", declared, routing.Queryable},
		{"token", declared, routing.Token},
		{"publisher", tables.Interested, routing.Subscriber},
		{"querier", tables.Interested, routing.Queryable},
	} {
		if r := r.under(table.name); r.wantedBelow() {
			sources := table.list(table.kind)
			for _, key := range slices.Sorted(maps.Keys(sources)) {
				r.under(key).json(sources[key])
			}
		}
	}
	for _, mode := range []netcore.Mode{netcore.Router, netcore.Peer} {
		own := s.Node.Mode()
		if r := r.under("linkstate/" + s.region(mode)); r.wanted() && (own == netcore.Router || own == mode) {
			r.text(tables.Graphviz(mode))
		}
	}
	if r := r.under("route/successor"); r.wantedBelow() {
		for _, way := range tables.Successors() {
			r.under(fmt.Sprintf("src/%v/dst/%v", way.Source, way.Destination)).json(way.Next)
		}
	}
}

func (s *Space) answerMetrics(r replier) {
	if r = r.under("metrics"); !r.wanted() {
		return
	}
	var all bytes.Buffer
	fmt.Fprintf(&all, "# HELP zenoh_build The node's id, mode and version.\n# TYPE zenoh_build info\n"+
		"zenoh_build_info{local_id=\"%v\",local_whatami=\"%v\",version=%q} 1\n", s.Node.ID(), s.Node.Mode(), longVersion())
	if err := s.Metrics(&all); err != nil {
		_ = r.q.ReplyError(fault.Text(err), samplejson.Text) // the asker may be gone
		return
	}
	on := func(name string) bool {
		value, _ := selector.Parameters(r.q.Parameters).Get(name)
		return value != "false"
	}
	var text []byte
	for line := range bytes.Lines(all.Bytes()) {
		if line[0] != '#' || on("descriptors") {
			text = append(text, line...)
		}
	}
	text = append(text, "# EOF\n"...)
	if !on("compression") {
		r.send(text, netcore.ParseEncoding(openMetrics))
		return
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	_, _ = compressor.Write(text) // a buffer takes everything
	_ = compressor.Close()
	r.send(packed.Bytes(), netcore.ParseEncoding(openMetrics+";content-encoding=gzip"))
}
