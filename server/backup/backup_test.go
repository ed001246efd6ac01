package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

func backUp(store backends.Store) ([]byte, error) {
	view := must.Get(store.View())
	m := &Manifest{Node: hlc.ID{1}, Storages: []Storage{{Config: storage.Config{Name: "s", KeyExpr: "s/**", History: true}}}}
	var file bytes.Buffer
	err := Write(&file, m, []backends.Reader{view}, func(string) error { return nil })
	return file.Bytes(), errors.Join(err, view.Close())
}

// sample returns a backup that has every kind of frame.
func sample() []byte {
	store := memory.Open()
	events := []backends.Event{
		{Key: "s/a", Value: backends.Value{Payload: []byte("1"), Encoding: backends.Encoding{ID: 5, Schema: "x"}}},
		{Key: "s/a", Value: backends.Value{Attachment: []byte{}, Source: backends.Source{ID: hlc.ID{3}, Sequence: 4}}},
		{Key: "s/b/c", Value: backends.Value{Payload: []byte("2")}},
		{Key: "s/b/*", Kind: backends.Delete},
		{Key: "s/d", Kind: backends.Purge},
	}
	for i := range events {
		events[i].Timestamp = hlc.Timestamp{Time: hlc.Time(i+1) * hlc.Second, ID: hlc.ID{7}}
	}
	must.Get(must.Get(ledger.Open(store, ledger.Settings{KeyExpr: "s/**", History: true})).Apply(events))
	return must.Get(backUp(store))
}

// again restores a backup, and returns a backup of the result.
func again(ctx context.Context, file []byte) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	store := memory.Open()
	if err := r.Restore(ctx, []backends.Store{store}); err != nil {
		return nil, err
	}
	return backUp(store)
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	file := sample()
	if got, err := again(t.Context(), file); err != nil || !bytes.Equal(got, file) {
		t.Fatalf("a sound backup came back changed, or with %v", err)
	}
	for at := range file {
		if _, err := again(t.Context(), file[:at]); err == nil {
			t.Errorf("%d of %d bytes were restored", at, len(file))
		}
		damaged := bytes.Clone(file)
		damaged[at] ^= 1 << (at % 8)
		if got, err := again(t.Context(), damaged); err == nil && !bytes.Equal(got, file) {
			t.Errorf("damage to byte %d was restored", at)
		}
	}
}

// FuzzFrames gives any frames the right checksum, so that they reach the store.
func FuzzFrames(f *testing.F) {
	line := fmt.Appendf(nil, formatLine, formatVersion)
	packer, unpacker := must.Get(zstd.NewWriter(nil)), must.Get(zstd.NewReader(nil))
	defer unpacker.Close()
	sound := must.Get(unpacker.DecodeAll(sample()[len(line):], nil))
	sound = sound[:len(sound)-2-sha256.Size]
	f.Add(sound)
	f.Add(sound[:len(sound)-3])
	f.Add([]byte("M\x02{}S\xff\xff\xff\xff\x07"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		sum := sha256.Sum256(frames)
		whole := append(append(bytes.Clone(frames), endFrame, sha256.Size), sum[:]...)
		first, err := again(t.Context(), packer.EncodeAll(whole, bytes.Clone(line)))
		if err != nil {
			return
		}
		if second, err := again(t.Context(), first); err != nil || !bytes.Equal(first, second) {
			t.Errorf("what was restored does not survive another backup: %v", err)
		}
	})
}
