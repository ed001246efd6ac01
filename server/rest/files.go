package rest

import (
	"bytes"
	"io"
	"sync"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplefile"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

// fileForms are the files of "varve export". A parameter chooses them, since a
// link cannot set Accept.
var fileForms = map[string]*form{
	"csv":   fileForm("text/csv; charset=utf-8", true, samplefile.NewCSVWriter),
	"jsonl": fileForm("application/jsonl", false, samplefile.NewJSONWriter),
}

func (c *call) export(key string, parameters selector.Parameters) error {
	name, _ := parameters.Get("_format")
	if fileForms[name] == nil {
		return fault.Invalid.Errorf("invalid _format %q: want csv or jsonl", name)
	}
	return c.query(key, parameters.Without("_format"), fileForms[name])
}

type fileWriter interface {
	Write(*netcore.Sample) error
	Flush() error
}

// fileForm lets responses share writers, whose rows do not depend on each other.
// They write to memory, which cannot fail.
func fileForm[W fileWriter](contentType string, allOrNothing bool, newWriter func(io.Writer) W) *form {
	type rows struct {
		text bytes.Buffer
		file W
	}
	open := func() *rows {
		r := new(rows)
		r.file = newWriter(&r.text)
		_ = r.file.Flush()
		return r
	}
	idle := &sync.Pool{New: func() any { return open() }}
	return &form{contentType: []string{contentType}, allOrNothing: allOrNothing, opening: open().text.String(), append: func(b []byte, s *netcore.Sample) []byte {
		r := idle.Get().(*rows)
		defer idle.Put(r)
		r.text.Reset()
		_ = r.file.Write(s)
		_ = r.file.Flush()
		return append(b, r.text.Bytes()...)
	}}
}
