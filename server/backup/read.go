package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// ErrDamaged reports a backup that is not what was written.
var ErrDamaged = errors.New("the backup is damaged or cut short")

// maxWindow bounds the memory that a file can make the decompressor take.
const maxWindow = 64 << 20

// Reader reads one backup. Only its end proves that all before was sound.
type Reader struct {
	Manifest Manifest
	// Progress, if set, hears of the events read so far, now and then.
	Progress func(events int64)

	decompressor *zstd.Decoder
	frames       *bufio.Reader
	sum          hash.Hash
	frame        []byte
	events       int64
}

// NewReader reads up to the manifest. The caller closes the Reader.
func NewReader(from io.Reader) (*Reader, error) {
	source := bufio.NewReaderSize(from, blockBytes)
	line, err := source.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	var version int
	if _, err := fmt.Sscanf(string(line), formatLine, &version); err != nil {
		return nil, errors.New(`this is not a varve backup; for an export, use "varve import"`)
	}
	if version != formatVersion {
		return nil, fmt.Errorf("the backup has format %d, and this varve reads format %d; use a newer varve", version, formatVersion)
	}
	r := &Reader{sum: sha256.New()}
	if r.decompressor, err = zstd.NewReader(source, zstd.WithDecoderMaxMemory(maxWindow), zstd.WithDecoderConcurrency(1)); err != nil {
		return nil, err
	}
	r.frames = bufio.NewReaderSize(r.decompressor, blockBytes)
	kind, body, err := r.next()
	if err == nil && (kind != manifestFrame || json.Unmarshal(body, &r.Manifest) != nil) {
		err = ErrDamaged
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close releases the decompressor.
func (r *Reader) Close() { r.decompressor.Close() }

// Verify reads to the end, and checks the sum.
func (r *Reader) Verify() error {
	for {
		if kind, _, err := r.next(); err != nil || kind == endFrame {
			return err
		}
	}
}

// next returns a frame, whose body is valid until the next call. It returns
// the last frame only if the sum is right and nothing follows.
func (r *Reader) next() (kind byte, body []byte, err error) {
	if kind, body, err = r.readFrame(); err != nil {
		return 0, nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	switch kind {
	case endFrame:
		if _, err := r.frames.ReadByte(); !errors.Is(err, io.EOF) || !bytes.Equal(body, r.sum.Sum(nil)) {
			return 0, nil, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
		}
	case wildcardFrame, recordFrame, historyFrame:
		r.events++
	}
	r.sum.Write(r.frame)
	if r.Progress != nil && (r.events%4096 == 0 || kind == endFrame) {
		r.Progress(r.events)
	}
	return kind, body, nil
}

func (r *Reader) readFrame() (kind byte, body []byte, err error) {
	if kind, err = r.frames.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(r.frames)
	if err == nil && length > maxFrame {
		err = errors.New("a frame is too long")
	}
	r.frame = binary.AppendUvarint(append(r.frame[:0], kind), length)
	start := len(r.frame)
	// Memory follows what is there, not what a damaged length claims.
	for left := int(length); left > 0 && err == nil; left -= blockBytes {
		at, step := len(r.frame), min(left, blockBytes)
		r.frame = slices.Grow(r.frame, step)[:at+step]
		_, err = io.ReadFull(r.frames, r.frame[at:])
	}
	return kind, r.frame[start:], err
}
