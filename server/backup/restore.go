package backup

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

const (
	// commitBytes is how much goes into one commit, counting eventOverhead for each event.
	commitBytes   = 8 << 20
	eventOverhead = 256
)

// loader fills one empty store.
type loader struct {
	store   backends.Store
	tx      backends.Tx
	bytes   int
	key     string            // of the last record
	history []*backends.Event // of that key, not yet in tx
	last    hlc.Timestamp     // of that key's history
}

// Restore copies each storage into the empty store at its index.
func (r *Reader) Restore(ctx context.Context, stores []backends.Store) error {
	var l loader
	defer func() {
		if l.tx != nil {
			l.tx.Abort()
		}
	}()
	for {
		kind, body, err := r.next()
		if err != nil {
			return err
		}
		if kind == storageFrame || kind == endFrame || l.bytes >= commitBytes {
			if err := cmp.Or(ctx.Err(), l.commit()); err != nil {
				return err
			}
		}
		switch {
		case kind == endFrame && len(stores) == 0:
			return nil
		case kind == storageFrame && len(stores) > 0:
			l, stores = loader{store: stores[0]}, stores[1:]
		case kind == storageFrame || l.store == nil:
			return ErrDamaged
		}
		if err := l.load(kind, body); err != nil {
			return err
		}
	}
}

func (l *loader) load(kind byte, body []byte) (err error) {
	if l.tx == nil {
		if l.tx, err = l.store.Begin(); err != nil {
			return err
		}
	}
	l.bytes += len(body) + eventOverhead
	in := binenc.Reader{Rest: bytes.Clone(body)}
	e, previous := &backends.Event{Key: l.key}, l.last
	switch kind {
	case storageFrame:
		l.tx.SetHorizons(backends.Horizons{History: hlc.Time(in.Uvarint()), Expiry: hlc.Time(in.Uvarint()), Tombstones: hlc.Time(in.Uvarint())})
		return nil
	case wildcardFrame, recordFrame:
		e.Key, previous = binenc.Alias(in.Bytes()), hlc.Timestamp{}
	case historyFrame:
	default:
		return ErrDamaged
	}
	if _, err := e.Decode(in.Rest, previous); err != nil || e.Key == "" {
		return ErrDamaged
	}
	if err := l.store.Admit(e); err != nil {
		return fmt.Errorf("%s: %w", e.Key, err)
	}
	switch kind {
	case wildcardFrame:
		l.tx.AddWildcard(e)
	case recordFrame:
		l.addHistory()
		l.key, l.last = e.Key, hlc.Timestamp{}
		l.tx.SetRecord(e)
	default:
		l.history, l.last = append(l.history, e), e.Timestamp
	}
	return nil
}

func (l *loader) addHistory() {
	if len(l.history) > 0 {
		l.tx.EditHistory(l.key, backends.HistoryEdit{Add: l.history, Append: true})
		l.history = nil
	}
}

func (l *loader) commit() error {
	if l.tx == nil {
		return nil
	}
	l.addHistory()
	tx := l.tx
	l.tx, l.bytes = nil, 0
	return tx.Commit()
}
