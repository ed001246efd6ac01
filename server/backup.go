package server

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/backup"
	"github.com/varve-io/varve/server/datadir"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage/ledger"
)

// maxBackups bounds the backups that a node streams at one time.
const maxBackups = 2

// declareBackup answers "varve backup".
func (s *Server) declareBackup() error {
	key := backup.KeyPrefix + s.node.ID().String()
	places := make(chan struct{}, maxBackups)
	_, err := s.node.RootSession().Queryable(key, func(q *netcore.Query) {
		switch {
		case q.Key != key: // a wildcard that is looking for something else
		case q.From.Local || q.From.Mode != netcore.Client:
			// A router on the way would not see the keys that its rules protect.
			refuse(q, fault.Denied.Errorf("a backup goes only to a client that is attached to the node: run varve backup -e ENDPOINT"))
		default:
			select {
			case places <- struct{}{}:
				go func(q *netcore.Query) {
					defer q.Finish()
					err := s.writeBackup(q.Context(), replyWriter{q}, func(key string) error { return s.mayRead(q.From, key) })
					<-places
					refuse(q, err)
				}(q.Keep())
			default:
				refuse(q, fault.Unavailable.Errorf("%d backups are running already", maxBackups))
			}
		}
	})
	return err
}

func (s *Server) mayRead(asker *netcore.Origin, storedKey string) error {
	if namespace := s.config.Load().Node.Namespace; namespace != "" {
		storedKey = namespace + "/" + storedKey
	}
	if !asker.MayRead(storedKey) {
		return fault.Denied.Errorf("access control denies you some of the stored keys")
	}
	return nil
}

// refuse sends err, if there is one, as an error reply.
func refuse(q *netcore.Query, err error) {
	if err != nil {
		_ = q.ReplyError(fault.Text(err), samplejson.Text) // the asker may be gone
	}
}

type replyWriter struct{ q *netcore.Query }

func (w replyWriter) Write(piece []byte) (int, error) {
	if err := w.q.Reply(&netcore.Sample{Key: w.q.Key, Payload: piece}); err != nil {
		return 0, err
	}
	return len(piece), nil
}

// writeBackup takes every storage's snapshot before it reads any, so that they
// are of nearly one instant, and hold all that the node had received.
func (s *Server) writeBackup(ctx context.Context, w io.Writer, admit func(key string) error) error {
	storages := s.running()
	if len(storages) == 0 {
		return fault.Invalid.Errorf("node %v has no storage; connect to one that has, with -e ENDPOINT", s.node.ID())
	}
	for _, r := range storages {
		if r.replica != nil {
			if status := r.replica.Status(); status.Behind && status.Standing == membership.Joining {
				return fault.Unavailable.Errorf("storage %s has yet to copy its group's data; wait for that, or back up another replica", r.settings.Name)
			}
		}
		// A volume that can no longer write is the one most in need of a backup.
		if err := r.Flush(ctx); err != nil {
			s.log.Warn("a backup lacks what could not be stored", "error", err)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	manifest := &backup.Manifest{Node: s.node.ID(), Taken: time.Now().UTC()}
	var readers []backends.Reader
	var next func() error
	next = func() error {
		if len(readers) == len(storages) {
			return backup.Write(untilDone{ctx, w}, manifest, readers, admit)
		}
		r := storages[len(readers)]
		defer context.AfterFunc(r.Closing(), func() { cancel(fmt.Errorf("storage %s is closing", r.settings.Name)) })()
		var heritage []byte
		if err := r.Read(func(*ledger.Snapshot) (err error) {
			heritage, err = replica.Heritage(r.Ledger())
			return err
		}); err != nil {
			return err
		}
		return r.Read(func(snapshot *ledger.Snapshot) error {
			totals, err := snapshot.Totals()
			if err != nil {
				return err
			}
			volume := r.settings.Volume
			manifest.Storages = append(manifest.Storages, backup.Storage{
				Config: r.settings.Config, Backend: volume.Backend, Events: totals.Values + totals.Tombstones + totals.HistoryEvents,
				InDataDir: volume.Settings == nil && volume.Dir == datadir.StoragePath(s.config.Load().DataDir, r.settings.Name),
				Heritage:  heritage,
			})
			readers = append(readers, snapshot.View)
			return next()
		})
	}
	return next()
}

type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(b []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	return u.w.Write(b)
}
