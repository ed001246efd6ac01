package ordered

import (
	"encoding/binary"
	"errors"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// maxIdleBuffer is the most memory that a finished transaction keeps for the
// next one.
const maxIdleBuffer = 1 << 20

type tx struct {
	reader
	batch      Batch // nil once ended
	err        error
	key, value []byte
	merged     []*backends.Event
}

func (t *tx) set(key, value, tail []byte) {
	t.key, t.value = key, value
	t.batch.Set(key, value, tail)
}

func (t *tx) drop(key []byte) {
	t.key = key
	t.batch.Delete(key)
}

func (t *tx) SetRecord(e *backends.Event) {
	t.set(appendKey(t.key[:0], recordSpace, e.Key), e.AppendHead(t.value[:0], hlc.Timestamp{}), e.Payload)
}

func (t *tx) DropRecord(key string) { t.drop(appendKey(t.key[:0], recordSpace, key)) }

func (t *tx) AddWildcard(e *backends.Event) {
	t.set(appendWildcardKey(t.key[:0], e), e.AppendHead(t.value[:0], hlc.Timestamp{}), e.Payload)
}

func (t *tx) DropWildcard(e *backends.Event) { t.drop(appendWildcardKey(t.key[:0], e)) }

func (t *tx) SetHorizons(h backends.Horizons) {
	value := t.value[:0]
	for _, at := range []hlc.Time{h.History, h.Expiry, h.Tombstones} {
		value = binary.BigEndian.AppendUint64(value, uint64(at))
	}
	t.set(append(t.key[:0], horizonsSpace), value, nil)
}

func (t *tx) SetIndex(key, value []byte) {
	if len(value) == 0 {
		t.DropIndex(key)
		return
	}
	t.key = appendKey(t.key[:0], indexSpace, key)
	t.batch.Set(t.key, value, nil)
}

func (t *tx) DropIndex(key []byte) { t.drop(appendKey(t.key[:0], indexSpace, key)) }

func (t *tx) Commit() error {
	defer t.Abort()
	if err := errors.Join(t.err, t.closeIterators()); err != nil {
		return err
	}
	return t.batch.Commit()
}

func (t *tx) Abort() {
	if t.batch == nil {
		return
	}
	_ = t.Close() // nothing depends on what was read or discarded
	t.batch = nil
	clear(t.merged[:cap(t.merged)])
	if cap(t.value) > maxIdleBuffer {
		t.value = nil
	}
}
