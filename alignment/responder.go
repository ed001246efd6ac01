package alignment

import (
	"errors"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Responder answers the pulls of other replicas. It keeps no state, so any
// number of goroutines may use it beside the Engine.
type Responder struct {
	cfg   *Config
	store Store
}

// Keys returns the keys to answer queries on, one per dialect.
func (r *Responder) Keys() (stock, native string) {
	g := r.cfg.group()
	return g.stockAlignerKey(r.cfg.Node.String()), g.nativeAlignerKey(r.cfg.Replica)
}

// AnswerStock answers a query of zenohd's dialect. reply borrows its message,
// and may block to slow the answer down; its error ends the answer.
func (r *Responder) AnswerStock(now time.Time, query Message, reply func(Message) error) error {
	return r.read(func(data Snapshot) error {
		answer := stockAnswer{Responder: r, data: data, reply: reply}
		return answer.run(hlc.FromTime(now), query.Attachment)
	})
}

// AnswerNative answers a query of varve's dialect, which has just one reply.
func (r *Responder) AnswerNative(query Message) (reply Message, err error) {
	request, err := decodeRangeRequest(query.Payload)
	if err != nil {
		return Message{}, err
	}
	if request.op == opSum {
		r.store.Refresh()
	}
	err = r.read(func(data Snapshot) error {
		lack, err := lackOf(data, r.cfg.History)
		if err != nil {
			return err
		}
		answer, err := answerRanges(data, r.cfg.Limits, request)
		reply.Payload = append(lack.append(nil), answer...)
		return err
	})
	return reply, err
}

// read runs use on a snapshot.
func (r *Responder) read(use func(Snapshot) error) error {
	data, err := r.store.Snapshot()
	if err != nil {
		return err
	}
	return errors.Join(use(data), data.Close())
}
