package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/binenc"
)

// tx writes heads to the local store and the changes themselves to the spool.
type tx struct {
	reader
	local backends.Tx // nil once ended
	err   error

	end   progress // as of the last closed chunk
	large bool
	chunk []byte
	// last is where the newest event's operation starts in chunk, or zero. An
	// event that is both a record and history is spooled once.
	last int

	pointers, name []byte
	heads          []backends.Event
	add            []*backends.Event
}

// Begin implements backends.Store.
func (s *Store) Begin() (backends.Tx, error) {
	if err := s.begin(&s.tx); err != nil {
		return nil, err
	}
	return &s.tx, nil
}

// begin reuses t, which must be one goroutine's own: it may still call Abort
// when another's transaction has begun.
func (s *Store) begin(t *tx) error {
	s.writing.Lock()
	local, err := s.local.Begin()
	if err != nil {
		s.writing.Unlock()
		return err
	}
	now := s.progress()
	t.reader = reader{store: s, local: local, uploaded: now.done.position}
	t.local, t.err, t.end, t.large = local, nil, now.end, now.large
	t.chunk, t.last = t.chunk[:0], 0
	return nil
}

// begin starts an operation, and returns the position that it will have.
func (t *tx) begin(code byte, key string) uint64 {
	if len(t.chunk) >= chunkBytes {
		t.closeChunk()
	}
	if len(t.chunk) == 0 {
		t.chunk = binary.BigEndian.AppendUint64(append(t.chunk, 0), uint64(time.Now().UnixNano()))
	}
	t.end.events++
	t.last = 0
	if code&(opRecord|opHistory) != 0 {
		t.last = len(t.chunk)
	}
	t.chunk = binenc.AppendBytes(append(t.chunk, code), key)
	return t.end.position + 1
}

func (t *tx) closeChunk() {
	t.end.position++
	t.end.bytes += uint64(len(t.chunk))
	t.name = chunkKey(t.name[:0], t.end.position)
	t.local.SetIndex(t.name, t.chunk)
	t.chunk, t.last = t.chunk[:0], 0
}

// spool appends an event's operation, and returns its head.
func (t *tx) spool(code byte, e *backends.Event) Head {
	h := Head{Event: *e, Position: t.end.position + 1, ValueSize: ValueSize(e)}
	if end := len(t.chunk); t.last > 0 && t.chunk[t.last]|code == opRecord|opHistory && t.chunk[t.last]&code == 0 {
		again := AppendEvent(t.chunk, e)
		if t.chunk = again[:end]; bytes.Equal(again[end:], again[t.last+1:end]) {
			t.chunk[t.last] |= code
			return h
		}
	}
	h.Position = t.begin(code, e.Key)
	t.chunk = e.Append(t.chunk, noTimestamp)
	return h
}

func (t *tx) SetRecord(e *backends.Event) {
	h, inline := t.spool(opRecord, e), Inline(e)
	if !inline && !t.large {
		t.large = true
		t.local.SetIndex([]byte{largeSpace}, []byte{1})
	}
	t.heads = append(t.heads[:0], backends.Event{})
	t.heads[0], t.pointers = localForm(t.pointers[:0], &h, inline)
	t.local.SetRecord(&t.heads[0])
}

func (t *tx) DropRecord(key string) {
	t.begin(opDropRecord, key)
	t.local.DropRecord(key)
}

func (t *tx) EditHistory(key string, edit backends.HistoryEdit) {
	if edit.EraseBefore != noTimestamp {
		t.err = errors.Join(t.err, t.erase(key, &edit))
	}
	t.heads, t.add, t.pointers = t.heads[:0], t.add[:0], t.pointers[:0]
	for _, e := range edit.Add {
		h := t.spool(opHistory, e)
		var local backends.Event
		local, t.pointers = localForm(t.pointers, &h, false)
		t.heads = append(t.heads, local)
	}
	for i := range t.heads {
		t.add = append(t.add, &t.heads[i])
	}
	edit.Add = t.add
	t.local.EditHistory(key, edit)
}

func (t *tx) AddWildcard(e *backends.Event) {
	t.spool(opWildcard, e)
	t.local.AddWildcard(e)
}

func (t *tx) DropWildcard(e *backends.Event) {
	t.spool(opDropWildcard, &backends.Event{Key: e.Key, Kind: e.Kind, Timestamp: e.Timestamp})
	t.local.DropWildcard(e)
}

func (t *tx) SetHorizons(h backends.Horizons) {
	t.begin(opHorizons, "")
	t.chunk = AppendHorizons(t.chunk, h)
	t.local.SetHorizons(h)
}

func (t *tx) SetIndex(key, value []byte) { t.local.SetIndex(t.callerKey(key), value) }
func (t *tx) DropIndex(key []byte)       { t.local.DropIndex(t.callerKey(key)) }

func (t *tx) Commit() error {
	defer t.Abort()
	if t.err != nil {
		return t.err
	}
	if len(t.chunk) == 0 {
		return t.local.Commit()
	}
	started := chunkTime(t.chunk)
	t.chunk[0] = 1
	t.closeChunk()
	t.local.SetIndex([]byte{endSpace}, t.end.append(t.name[:0]))
	if err := t.local.Commit(); err != nil {
		return err
	}
	t.store.committed(t.end, t.large, started)
	return nil
}

// maxIdleBuffer is the most memory that a finished transaction keeps.
const maxIdleBuffer = 1 << 20

func (t *tx) Abort() {
	if t.local == nil {
		return
	}
	t.local.Abort()
	t.local = nil
	clear(t.heads[:cap(t.heads)])
	if cap(t.chunk) > maxIdleBuffer {
		t.chunk = nil
	}
	t.store.writing.Unlock()
}
