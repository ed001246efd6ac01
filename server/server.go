// Package server puts a varve node together: routing, storages, the REST API
// and the admin space.
//
//	cfg, err := config.Load(config.Flags{Store: []string{"demo/**"}})
//	...
//	s, err := server.New(cfg)
//	...
//	err = s.Run(ctx)
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/admin"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/datadir"
	"github.com/varve-io/varve/server/quorum"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/status"
	"github.com/varve-io/varve/server/storage"
)

const (
	// A stop lets samples that are on their way arrive: it waits for a pause of
	// drainPause, but no longer than drainLimit.
	drainPause = 25 * time.Millisecond
	drainLimit = 2 * time.Second
)

// Server is one varve node.
type Server struct {
	log     *slog.Logger
	started time.Time
	dir     *datadir.Dir
	clock   *hlc.Clock
	node    *netcore.Node
	session *netcore.Session
	admin   *admin.Space
	quorums *quorum.Coordinator
	metrics *status.Metrics
	web     *web // nil without HTTP
	ready   chan struct{}
	opened  bool // whether New succeeded
	// stopping ends when the server begins to close.
	stopping context.Context
	stop     context.CancelCauseFunc
	// rebuilt holds the names of the storages that tend has rebuilt.
	rebuilt sync.Map

	// config and storages are replaced, never changed, and only under changing.
	changing sync.Mutex
	config   atomic.Pointer[config.Config]
	storages atomic.Pointer[[]*running]
	closed   bool // guarded by changing
}

// New opens the data directory, the ports and the storages. It checks all that
// it can before it creates anything, and after a failure takes back what it did
// create. The server takes no traffic until Run, which also closes it.
func New(cfg config.Config) (*Server, error) {
	s := &Server{log: cmp.Or(cfg.Node.Logger, slog.Default()), started: time.Now(), ready: make(chan struct{})}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.metrics = status.NewMetrics(s.Status)
	s.config.Store(&cfg)
	s.storages.Store(new([]*running))
	for _, notice := range cfg.Notices {
		s.log.Warn(notice)
	}

	clockOptions, clockErr := hlc.OptionsFromEnv()
	var err error
	s.dir, err = datadir.Claim(cfg.DataDir)
	if err := errors.Join(clockErr, checkVolumes(cfg.Storages), err); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.clock = hlc.NewClock(cmp.Or(cfg.Node.ID, s.dir.ID()), clockOptions)
	if err := s.bind(&cfg); err != nil {
		return nil, errors.Join(err, s.close())
	}
	absent := missingFolders(cfg.DataDir)
	if err := s.open(&cfg); err != nil {
		err = errors.Join(err, s.close())
		removeEmpty(absent)
		return nil, err
	}
	s.opened = true
	return s, nil
}

func (s *Server) bind(cfg *config.Config) (err error) {
	settings := cfg.Node
	settings.ID, settings.Clock, settings.Logger = s.clock.ID(), s.clock, s.log
	if s.node, err = netcore.NewNode(settings); err != nil {
		return explainBusy(err, "-l")
	}
	s.node.Prefer(storage.Prefer)
	s.session = s.node.Session()
	if cfg.HTTP != nil {
		s.web, err = s.listenHTTP(cfg)
	}
	return explainBusy(err, "--rest-http-port")
}

func (s *Server) open(cfg *config.Config) error {
	if err := s.dir.Create(); err != nil {
		return err
	}
	onError := func(err error) { s.log.Error("the clock could not be saved", "error", err) }
	if err := s.clock.KeepIn(s.dir.ClockPath(), onError); err != nil {
		return err
	}
	directory, err := replica.WatchDirectory(s.session) // it ends with the node
	if err != nil {
		return err
	}
	s.quorums = quorum.Start(s.session, directory)
	if err := s.declareServices(); err != nil {
		return err
	}
	return s.replaceStorages(cfg.Storages)
}

// declareServices starts what answers on the node's own keys.
func (s *Server) declareServices() (err error) {
	s.admin, err = admin.Declare(admin.Options{
		Node: s.node, Log: s.log, Config: s.config.Load, Reconfigure: s.Reconfigure, Metrics: s.metrics.WriteOpenMetrics,
	})
	return errors.Join(err, s.declareStatus(), s.declareBackup(), s.declareReplication())
}

// Run serves until ctx ends. It then stores and syncs all that it has received,
// closes the server, and returns nil if that worked.
func (s *Server) Run(ctx context.Context) error {
	failed := make(chan error, 1)
	if s.web != nil {
		go func() { failed <- s.web.serve() }()
	}
	err := s.node.Start(ctx)
	if err == nil {
		s.announce()
		close(s.ready)
		select {
		case <-ctx.Done():
		case err = <-failed:
		}
	} else if ctx.Err() != nil {
		err = nil
	}
	s.log.Info("stopping")
	s.drain()
	if err = errors.Join(err, s.close()); err == nil {
		s.log.Info("stopped")
	}
	return err
}

// Ready is closed once Run serves.
func (s *Server) Ready() <-chan struct{} { return s.ready }

// Node returns the routing core, on which an embedding program may open sessions.
func (s *Server) Node() *netcore.Node { return s.node }

func (s *Server) announce() {
	cfg := s.config.Load()
	for _, hint := range cfg.Hints {
		s.log.Info(hint)
	}
	for _, folder := range s.dir.Folders() {
		if !slices.ContainsFunc(cfg.Storages, func(c config.Storage) bool { return c.Volume.Dir == folder }) {
			s.log.Warn("no storage serves the data in this folder; was one renamed, or left out?", "folder", folder)
		}
	}
	if len(cfg.Storages) == 0 {
		s.log.Info(fmt.Sprintf("nothing is stored: this is a plain %v; --store 'demo/**' adds a storage", cfg.Node.Mode))
	}
	s.log.Info("ready", "version", version.String(), "id", s.node.ID(), "mode", cfg.Node.Mode.String(),
		"listen", strings.Join(s.node.Locators(), ","), "http", cmp.Or(s.URL(), "off"), "data", cfg.DataDir)
}

func (s *Server) drain() {
	if s.web != nil {
		s.web.drain()
	}
	for deadline := time.Now().Add(drainLimit); time.Now().Before(deadline); {
		before := s.node.Stats().Samples
		time.Sleep(drainPause)
		for _, r := range s.running() {
			_ = r.Flush(context.Background()) // Close reports a volume that fails
		}
		if s.node.Stats().Samples == before {
			return
		}
	}
}

// close releases whatever is open. The storages go before the node, so that
// their last acknowledgements and error replies still reach the askers.
func (s *Server) close() error {
	s.stop(errStopping)
	s.changing.Lock()
	s.closed = true
	s.changing.Unlock()
	var errs []error
	if s.web != nil {
		s.web.close()
	}
	if s.quorums != nil {
		s.quorums.Close()
	}
	for _, r := range *s.storages.Swap(new([]*running)) {
		errs = append(errs, r.retire())
	}
	if s.node != nil {
		errs = append(errs, s.node.Close())
	}
	if s.clock != nil {
		errs = append(errs, s.clock.Close())
	}
	if s.dir != nil {
		release := s.dir.Abandon
		if s.opened {
			release = s.dir.Close
		}
		errs = append(errs, release())
	}
	return errors.Join(errs...)
}

func explainBusy(err error, flag string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; stop what uses that port, or choose another with %s", err, flag)
	}
	return err
}
