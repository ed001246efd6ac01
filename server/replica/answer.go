package replica

import (
	"context"
	"sync"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

const (
	// maxWaitingBytes bounds the queries that are being answered or wait for it.
	// zenohd sends all of its at once. A native one counts as its largest reply.
	maxWaitingBytes   = 256 << 20
	stockQueryBytes   = 16 << 10
	nativeQueryBytes  = 2 << 20
	concurrentAnswers = 4
)

var errBusy = fault.Unavailable.Errorf("the replica has too many alignment queries to answer")

// answers runs queries off their links' goroutines.
type answers struct {
	// stock and native hold a place for each query that reads the ledger.
	stock, native chan struct{}
	running       sync.WaitGroup

	mu     sync.Mutex
	bytes  int
	closed bool
}

func (a *answers) init() {
	a.stock, a.native = make(chan struct{}, concurrentAnswers), make(chan struct{}, concurrentAnswers)
}

func (a *answers) enter(bytes int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || a.bytes > maxWaitingBytes {
		return false
	}
	a.bytes += bytes
	a.running.Add(1)
	return true
}

func (a *answers) leave(bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes -= bytes
	a.running.Done()
}

func (a *answers) close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.running.Wait()
}

// serve answers q on a goroutine of its own, if its sender may read the storage.
func (r *Replica) serve(q *netcore.Query, bytes int, answer func(q *netcore.Query) error) {
	bytes += len(q.Payload) + len(q.Attachment)
	switch {
	case !r.mayRead(q.From):
		refuse(q, errDenied)
	case !r.answers.enter(bytes):
		refuse(q, errBusy)
	default:
		go func(q *netcore.Query) {
			defer r.answers.leave(bytes)
			defer q.Finish()
			defer context.AfterFunc(r.ctx, q.Finish)()
			refuse(q, answer(q))
		}(q.Keep())
	}
}

func refuse(q *netcore.Query, err error) {
	if err != nil {
		_ = q.ReplyError(fault.Text(err), samplejson.Text) // the asker may be gone
	}
}

// inTurn runs work once there is a place for it.
func inTurn(ctx context.Context, places chan struct{}, work func() error) error {
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Replica) answerStock(q *netcore.Query) {
	if q.Attachment == nil {
		return
	}
	r.serve(q, stockQueryBytes, func(q *netcore.Query) error {
		return inTurn(q.Context(), r.answers.stock, func() error {
			return r.engine.AnswerStock(time.Now(), alignment.Message{Attachment: q.Attachment}, func(m alignment.Message) error {
				return q.Reply(&netcore.Sample{Key: q.Key, Payload: m.Payload, Encoding: netcore.Encoding(m.Encoding), Attachment: m.Attachment})
			})
		})
	})
}

func (r *Replica) answerNative(q *netcore.Query) {
	if !q.HasPayload {
		return
	}
	r.serve(q, nativeQueryBytes, func(q *netcore.Query) error {
		var reply alignment.Message
		// The place is given up before the reply, which a slow link may hold up.
		if err := inTurn(q.Context(), r.answers.native, func() (err error) {
			reply, err = r.engine.AnswerNative(alignment.Message{Payload: q.Payload})
			return err
		}); err != nil {
			return err
		}
		return q.Reply(&netcore.Sample{Key: q.Key, Payload: reply.Payload})
	})
}
