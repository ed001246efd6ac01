package backup

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

type writer struct {
	frames *bufio.Writer
	body   []byte
	admit  func(key string) error
}

// Write writes a backup of readers, one for each storage of the manifest. It
// fails at the first key that admit refuses, since a backup is whole or nothing.
func Write(w io.Writer, m *Manifest, readers []backends.Reader, admit func(key string) error) error {
	pieces := bufio.NewWriterSize(w, blockBytes)
	fmt.Fprintf(pieces, formatLine, formatVersion)
	compressor, err := zstd.NewWriter(pieces, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	sum := sha256.New()
	out := &writer{frames: bufio.NewWriterSize(io.MultiWriter(sum, compressor), blockBytes), admit: admit}
	manifest, err := json.Marshal(m)
	if err == nil {
		err = out.frame(manifestFrame, manifest)
	}
	for i := 0; i < len(readers) && err == nil; i++ {
		if err = out.storage(readers[i], m.Storages[i].Config.History); err != nil {
			err = fmt.Errorf("storage %s: %w", m.Storages[i].Config.Name, err)
		}
	}
	if err != nil {
		return err
	}
	return cmp.Or(out.frames.Flush(), out.frame(endFrame, sum.Sum(nil)), out.frames.Flush(), compressor.Close(), pieces.Flush())
}

func (w *writer) frame(kind byte, body []byte) error {
	_, _ = w.frames.Write(binary.AppendUvarint(append(w.frames.AvailableBuffer(), kind), uint64(len(body)))) // the next write repeats an error
	_, err := w.frames.Write(body)
	return err
}

func (w *writer) keyed(kind byte, e *backends.Event) error {
	if err := w.admit(e.Key); err != nil {
		return err
	}
	w.body = e.Append(binenc.AppendBytes(w.body[:0], e.Key), hlc.Timestamp{})
	return w.frame(kind, w.body)
}

func (w *writer) storage(from backends.Reader, history bool) error {
	horizons, err := from.Horizons()
	if err != nil {
		return err
	}
	w.body = w.body[:0]
	for _, t := range []hlc.Time{horizons.History, horizons.Expiry, horizons.Tombstones} {
		w.body = binary.AppendUvarint(w.body, uint64(t))
	}
	if err := w.frame(storageFrame, w.body); err != nil {
		return err
	}
	for e, err := range from.Wildcards(backends.AllTime, backends.Values) {
		if err == nil {
			err = w.keyed(wildcardFrame, e)
		}
		if err != nil {
			return err
		}
	}
	for record, err := range backends.Walk(from, backends.Values, everyRecord) {
		if err == nil {
			err = w.keyed(recordFrame, record)
		}
		if err == nil && history {
			err = w.history(from, record.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func everyRecord(records backends.Cursor, yield func(*backends.Event, error) bool) bool {
	record := records.Seek("")
	for record != nil && yield(record, nil) {
		record = records.Next()
	}
	return record == nil
}

func (w *writer) history(from backends.Reader, key string) error {
	var previous hlc.Timestamp
	for e, err := range from.History(key, backends.AllTime, backends.OldestFirst, backends.Values) {
		if err == nil {
			w.body, previous = e.Append(w.body[:0], previous), e.Timestamp
			err = w.frame(historyFrame, w.body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
