package rest

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

const (
	// flushAt is how much of a response is gathered before it starts to stream.
	flushAt = 64 << 10
	// smallResponse fits the buffers of net/http and of any socket, so sending
	// it cannot block.
	smallResponse = 2 << 10
	// linkStall replaces clientStall while a link to another node waits too.
	// It is less than that node waits before it drops what else it has to send.
	linkStall = 3 * time.Second
)

// read serves GET and POST.
func (c *call) read() error {
	key, parameters, err := c.target()
	if err != nil {
		return err
	}
	accept := header(c.r, "Accept")
	if end := strings.IndexAny(accept, ",;"); end >= 0 {
		accept = accept[:end]
	}
	if parameters.Has("_op") {
		if c.r.Method == http.MethodPost {
			return c.write()
		}
		return fault.Invalid.Errorf("GET never writes: use PUT or DELETE in place of _op")
	}
	options, err := c.options(parameters)
	c.unconsolidated = options.ManyPerKey()
	switch {
	case err != nil:
		return err
	case accept == "text/event-stream":
		return c.subscribe(key, &options)
	case parameters.Has("_raw"):
		return c.query(key, parameters, &rawForm)
	case parameters.Has("_format"):
		return c.export(key, parameters)
	case accept == "text/html":
		return c.query(key, parameters, &htmlForm)
	}
	return c.query(key, parameters, &jsonForm)
}

// answer is the state of one query's response. Replies reach it one at a time.
type answer struct {
	call
	form    *form
	buffer  []byte
	entries int
	started bool  // whether the status has been sent
	replied bool  // whether an entry is more than an error of varve's
	fault   error // the first such error, which becomes the status if nothing replies
	failure error // why sending stopped

	// These outlive a request, so that one costs no allocation for them.
	finished chan struct{}
	onReply  func(*netcore.Reply, error) bool
	onDone   func()
}

var answers = sync.Pool{New: func() any {
	a := &answer{finished: make(chan struct{}, 1)}
	a.onReply, a.onDone = a.add, func() { a.finished <- struct{}{} }
	return a
}}

func (c *call) query(key string, parameters selector.Parameters, form *form) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	var opts []netcore.Option
	if len(body) > 0 {
		opts = append(opts, netcore.WithPayload(body), netcore.WithEncoding(c.encoding()))
	}

	a := answers.Get().(*answer)
	a.call, a.form, a.buffer = *c, form, append(a.buffer[:0], form.opening...)
	defer a.release()
	if err := c.client.GetFunc(c.r.Context(), selector.With(key, string(parameters)), a.onReply, a.onDone, opts...); err != nil {
		return err
	}
	<-a.finished
	return a.finish()
}

func (a *answer) release() {
	if cap(a.buffer) <= 4*flushAt {
		*a = answer{buffer: a.buffer, finished: a.finished, onReply: a.onReply, onDone: a.onDone}
		answers.Put(a)
	}
}

func (a *answer) add(reply *netcore.Reply, err error) bool {
	var sample *netcore.Sample
	if err == nil {
		sample = &reply.Sample
	} else if sample, err = errorEntry(err); a.form.allOrNothing {
		a.fault = cmp.Or(err, error(statusError{http.StatusBadGateway, string(sample.Payload)}))
		a.replied, a.failure = false, a.fault
		return false
	}
	a.fault, a.replied = cmp.Or(a.fault, err), a.replied || err == nil
	if a.entries++; a.entries > 1 {
		a.buffer = append(a.buffer, a.form.separator...)
	}
	a.buffer = a.form.append(a.buffer, sample)
	if a.form == &rawForm {
		describeRaw(a.w.Header(), sample.Encoding.String())
		return false
	}
	if len(a.buffer) >= flushAt {
		stall := clientStall
		if sample.From != nil && a.unconsolidated {
			stall = linkStall
		}
		a.start()
		a.failure = a.send(a.buffer, stall)
		a.buffer = a.buffer[:0]
	}
	return a.failure == nil
}

// errorEntry returns the ERROR entry for err. It returns an error too if that
// is varve's own and so has a status; an application's is only ever an entry.
func errorEntry(err error) (*netcore.Sample, error) {
	entry := &netcore.Sample{Key: samplejson.ErrorKey, Payload: []byte(err.Error()), Encoding: samplejson.Text}
	if reply, ok := errors.AsType[*netcore.ReplyError](err); ok && !errors.Is(err, netcore.ErrTimeout) && !errors.Is(err, netcore.ErrDenied) {
		entry.Payload, entry.Encoding, err = reply.Payload, reply.Encoding, nil
	}
	return entry, err
}

func (a *answer) start() {
	if a.started {
		return
	}
	a.started = true
	response := a.w.Header()
	response["X-Content-Type-Options"] = noSniff
	if a.form.contentType != nil {
		response["Content-Type"] = a.form.contentType
	}
	if a.form != &jsonForm {
		response["Content-Security-Policy"] = inert
	}
}

func (a *answer) finish() error {
	switch whole := !a.started; {
	case a.fault != nil && !a.replied && whole:
		return a.fault
	case a.failure != nil:
		// Ending the body in the regular way would pass it off as complete.
		panic(http.ErrAbortHandler)
	default:
		a.buffer = append(a.buffer, a.form.closing...)
		a.start()
		if len(a.buffer) <= smallResponse {
			_, _ = a.w.Write(a.buffer) // the client is gone
			return nil
		}
		if whole {
			a.w.Header().Set("Content-Length", strconv.Itoa(len(a.buffer)))
		}
		_ = a.send(a.buffer, clientStall) // likewise
		return nil
	}
}
