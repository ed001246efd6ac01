package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/replica"
)

// replicate lists a storage for quorums and, if it has replicas and all its
// own data, aligns it.
func (s *Server) replicate(r *running) error {
	if r.settings.Replication == nil || r.Withheld() != nil && !errors.Is(r.Withheld(), errRestoring) {
		listing, err := replica.Announce(s.session, r.Storage)
		if err == nil {
			r.services = append(r.services, listing)
		}
		return err
	}
	var place replica.Place
	if r.spool != nil {
		place = r.spool
	}
	var err error
	if r.replica, err = replica.Start(s.session, r.Storage, place, s.log); err != nil {
		return err
	}
	r.services = append(r.services, r.replica)
	go s.tend(r)
	go func() {
		for _, event := range []<-chan struct{}{s.ready, r.replica.Forgotten()} {
			select {
			case <-event:
			case <-r.Closing().Done():
				return
			}
		}
		if err := s.setAside(r); err != nil {
			s.log.Error("a forgotten replica has stopped serving", "storage", r.settings.Name, "error", err)
		}
	}()
	return nil
}

// setAside restarts a forgotten replica empty, and keeps its old folder.
func (s *Server) setAside(r *running) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	others := slices.Clone(s.running())
	if s.closed || take(&others, func(other *running) bool { return other == r }) == nil {
		return nil
	}
	s.publish(others)
	if err := r.stop(); err != nil {
		return err
	}
	settings := r.settings
	files, _ := settings.Volume.Settings.(fs.Settings)
	switch volume := settings.Volume; {
	case volume.Backend == "memory":
	case !isSpooled(&settings), volume.Backend == "fs" && files.Dir == "":
		aside, err := moveAside(volume.Dir, "forgotten")
		if err != nil {
			return err
		}
		s.log.Warn("a forgotten replica has set its data aside, and rejoins empty", "storage", settings.Name, "folder", aside)
	default:
		return fmt.Errorf("varve cannot move the data of a %s volume: remove %s and restart, to rejoin with what the volume holds, "+
			"or give the storage an empty one as well", volume.Backend, volume.Dir)
	}
	fresh, err := s.start(settings)
	if err == nil {
		s.publish(others, []*running{fresh})
	}
	return err
}

// declareReplication answers "varve verify" and "varve forget".
func (s *Server) declareReplication() error {
	key := replica.CommandPrefix + s.node.ID().String()
	_, err := s.node.RootSession().Queryable(key, func(q *netcore.Query) {
		if q.Key == key && q.HasPayload {
			go func(q *netcore.Query) {
				defer q.Finish()
				refuse(q, s.runCommand(q))
			}(q.Keep())
		}
	})
	return err
}

func (s *Server) runCommand(q *netcore.Query) error {
	var command replica.Command
	if err := json.Unmarshal(q.Payload, &command); err != nil {
		return fault.Invalid.Errorf("the command is malformed: %w", err)
	}
	all := s.running()
	at := slices.IndexFunc(all, func(r *running) bool {
		return r.settings.Name == command.Storage && (r.replica != nil || command.Check)
	})
	if at < 0 {
		return fault.Invalid.Errorf("node %v has no replicated storage %q", s.node.ID(), command.Storage)
	}
	r, keyExpr := all[at].replica, s.session.FullKey(all[at].settings.KeyExpr)
	writes := command.Repair || command.Forget != hlc.ID{}
	if !q.From.MayRead(keyExpr) || writes && (!q.From.MayPut(keyExpr, 0) || !q.From.MayDelete(keyExpr)) {
		return fault.Denied.Errorf("this needs access to all of %q", keyExpr)
	}
	reply := func(payload []byte) error {
		return q.Reply(&netcore.Sample{Key: q.Key, Payload: payload, Encoding: samplejson.JSON})
	}
	if !command.Forget.IsZero() {
		n, err := r.Forget(q.Context(), command.Forget)
		if err != nil {
			return err
		}
		return reply([]byte(strconv.Itoa(n)))
	}
	emit := func(report replica.Report) error {
		payload, err := json.Marshal(report)
		if err != nil {
			return err
		}
		return reply(payload)
	}
	if command.Check {
		return s.check(q.Context(), all[at], command.Repair, emit)
	}
	return r.Verify(q.Context(), command.Repair, emit)
}
