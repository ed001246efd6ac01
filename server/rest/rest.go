// Package rest serves zenohd's REST API, and varve's additions to it.
package rest

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config"
)

// Paths of our own. Any other path is a key.
const (
	ReadyPath   = "/@varve/ready"
	StatusPath  = "/@varve/status"
	MetricsPath = "/@varve/metrics"
)

const (
	allowedMethods = "GET, HEAD, POST, PUT, PATCH, DELETE"

	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
)

// Options are what a Handler needs from its server.
type Options struct {
	config.HTTP
	Node *netcore.Node
	// Configure applies a write if its key is one of the node's own settings.
	// Unlike a publication, it has a result.
	Configure func(*netcore.Sample) (isSetting bool, err error)
	// WriteLocal runs a write that waits only for this node's storages, or
	// reports that it did nothing. It saves the query that client.Write would send.
	WriteLocal func(from *netcore.Origin, e *backends.Event, acks int, timeout time.Duration) (ran bool, err error)
	// QueryTimeout is how long a query may go without a reply.
	QueryTimeout time.Duration
	// Pages are served in place of keys. A path that ends in "/", other than
	// the root, takes all below it too.
	Pages map[string]http.Handler
	// Stopping is closed to end the event streams.
	Stopping <-chan struct{}
}

// Stats count what a Handler has done.
type Stats struct {
	Requests uint64 `json:"requests"`
	// Errors are the requests that got a status of 400 or more.
	Errors uint64 `json:"errors"`
	// Streams is the number of open event streams.
	Streams int64 `json:"streams"`
	// Stalled counts the responses cut because their reader made no progress.
	Stalled uint64 `json:"stalled"`
}

// Handler is the REST API.
type Handler struct {
	Options
	guard *guard

	mu      sync.RWMutex
	callers map[callerKey]*caller

	requests, errors, stalled atomic.Uint64
	streams, bodyBytes        atomic.Int64
}

// NewHandler returns the API of opts.Node.
func NewHandler(opts Options) *Handler {
	return &Handler{Options: opts, guard: newGuard(opts.HTTP), callers: map[callerKey]*caller{}}
}

// NewServer returns an HTTP server with our limits. Bodies and responses have
// no overall deadline, only one for each step.
func NewServer(h http.Handler) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 256 << 10}
}

// Stats returns the counters.
func (h *Handler) Stats() Stats {
	return Stats{Requests: h.requests.Load(), Errors: h.errors.Load(), Streams: h.streams.Load(), Stalled: h.stalled.Load()}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	if err := h.serve(w, r); err != nil {
		h.errors.Add(1)
		http.Error(w, err.Error(), statusOf(err))
	}
}

// serve returns an error only if it has sent nothing.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	if err := h.guard.admit(w.Header(), r); err != nil {
		return err
	}
	if r.Method == http.MethodOptions {
		w.Header().Set("Allow", allowedMethods)
		return nil
	}
	page := h.page(r)
	if page != nil && r.URL.Path == ReadyPath { // for probes, which have no password
		page.ServeHTTP(w, r)
		return nil
	}
	user, err := h.authenticate(w, r)
	if err != nil {
		return err
	}
	if page != nil {
		page.ServeHTTP(w, r)
		return nil
	}
	call := call{Handler: h, w: w, r: r, caller: h.callerFor(user, r)}
	defer func() { h.bodyBytes.Add(-call.reserved) }()
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost:
		return call.read()
	case http.MethodPut, http.MethodPatch, http.MethodDelete:
		return call.write()
	}
	w.Header().Set("Allow", allowedMethods)
	return statusError{http.StatusMethodNotAllowed, "use one of " + allowedMethods}
}

func (h *Handler) page(r *http.Request) http.Handler {
	path := r.URL.Path
	if path != "/" && !strings.HasPrefix(path, "/@varve/") || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return nil
	}
	for prefix, page := range h.Pages {
		if path == prefix || (prefix != "/" && strings.HasSuffix(prefix, "/") && strings.HasPrefix(path, prefix)) {
			return page
		}
	}
	return nil
}

// statusError is a failure that only HTTP has.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return e.message }

var statusOfKind = map[fault.Kind]int{
	fault.Invalid:     http.StatusBadRequest,
	fault.Denied:      http.StatusForbidden,
	fault.TooLarge:    http.StatusRequestEntityTooLarge,
	fault.Unavailable: http.StatusServiceUnavailable,
	fault.Full:        http.StatusInsufficientStorage,
	fault.Failed:      http.StatusInternalServerError,
}

func statusOf(err error) int {
	if own, ok := errors.AsType[statusError](err); ok {
		return own.status
	}
	switch {
	case errors.Is(err, netcore.ErrDenied):
		return http.StatusForbidden
	case errors.Is(err, netcore.ErrClosed), errors.Is(err, netcore.ErrDropped):
		return http.StatusServiceUnavailable
	case errors.Is(err, netcore.ErrTimeout) && fault.KindOf(err) == fault.Failed:
		return http.StatusGatewayTimeout
	}
	return statusOfKind[fault.KindOf(err)]
}
