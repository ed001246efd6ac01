package server

import (
	"context"
	"encoding/json"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/status"
)

// Status reports the node's state without scanning any storage.
func (s *Server) Status() status.Node {
	report := status.Node{
		ID: s.node.ID(), Version: version.String(), Mode: s.node.Mode().String(), Started: s.started.UTC(),
		Locators: append([]string{}, s.node.Locators()...),
		Routing:  status.Figures(s.node.Stats()), Transport: status.Figures(s.node.TransportStats()),
		Quorum:     status.Figures(s.quorums.Stats()),
		Neighbours: []status.Neighbour{}, Storages: []status.Storage{},
	}
	for _, n := range s.node.Neighbours() {
		neighbour := status.Neighbour{ID: n.ID, Mode: n.Mode.String()}
		for _, link := range n.Links {
			neighbour.Links = append(neighbour.Links, link.Remote)
		}
		report.Neighbours = append(report.Neighbours, neighbour)
	}
	if s.web != nil {
		report.HTTP = new(s.web.handler.Stats())
	}
	for _, r := range s.running() {
		report.Storages = append(report.Storages, r.status())
	}
	return report
}

// statusFor is Status less the errors, which may name keys, of the storages
// that the asker may not read in full.
func (s *Server) statusFor(asker *netcore.Origin) status.Node {
	report := s.Status()
	for i := range report.Storages {
		if storage := &report.Storages[i]; !asker.MayRead(s.session.FullKey(storage.KeyExpr)) {
			storage.WithholdErrors()
		}
	}
	return report
}

func (r *running) status() status.Storage {
	report := status.Storage{Status: r.Status(), Volume: r.settings.Volume.Backend, Replicated: r.replica != nil}
	if r.scrubber != nil && r.scrubber.Damaged().Err() != nil {
		report.Damage = context.Cause(r.scrubber.Damaged()).Error()
	}
	if r.spool != nil {
		report.Spool = new(r.spool.Status())
	}
	if r.replica != nil {
		report.Replication = new(r.replica.Status())
	}
	return report
}

// declareStatus answers "varve status", if the admin space may be read.
func (s *Server) declareStatus() error {
	key := status.KeyPrefix + s.node.ID().String()
	_, err := s.node.RootSession().Queryable(key, func(q *netcore.Query) {
		report, err := json.Marshal(s.statusFor(q.From))
		if !s.config.Load().Admin.Read {
			err = fault.Denied.Errorf("adminspace.permissions.read is off on node %v", s.node.ID())
		}
		if err == nil {
			err = q.Reply(&netcore.Sample{Key: key, Payload: report, Encoding: samplejson.JSON})
		}
		refuse(q, err)
	})
	return err
}
