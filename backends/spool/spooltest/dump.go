package spooltest

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Unpacked returns an object's content, with any zstd frames unpacked.
func Unpacked(object []byte) string {
	r, err := zstd.NewReader(bytes.NewReader(object))
	if err != nil {
		return string(object)
	}
	defer r.Close()
	if plain, err := io.ReadAll(r); err == nil {
		return string(plain)
	}
	return string(object)
}
