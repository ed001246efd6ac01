package ordered

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// cursor walks the record space.
type cursor struct {
	r       *reader
	w       *walker
	skimmer Skimmer        // w, if it is one
	entry   backends.Entry // else, what SeekKey or NextKey reached
	event   backends.Event
	err     error
}

func (r *reader) Records(backends.Detail) (backends.Cursor, error) {
	w, err := r.walk(recordSpace, nil, nil)
	if err != nil {
		return nil, err
	}
	c := &cursor{r: r, w: w}
	c.skimmer, _ = w.Iterator.(Skimmer)
	return c, nil
}

func (c *cursor) Seek(key string) *backends.Event { return c.decode(c.w.SeekGE(c.name(key))) }
func (c *cursor) Find(key string) *backends.Event { return c.decode(c.w.Find(c.name(key))) }
func (c *cursor) Next() *backends.Event           { return c.decode(c.w.Next()) }

func (c *cursor) SeekKey(key string) string {
	if c.skimmer != nil {
		return c.keyOf(c.skimmer.SeekKey(c.name(key)))
	}
	c.entry = c.w.SeekGE(c.name(key))
	return c.keyOf(c.entry.Key)
}

func (c *cursor) NextKey() string {
	if c.skimmer != nil {
		return c.keyOf(c.skimmer.NextKey())
	}
	c.entry = c.w.Next()
	return c.keyOf(c.entry.Key)
}

func (c *cursor) Record() *backends.Event {
	if c.skimmer != nil {
		return c.decode(c.skimmer.Entry())
	}
	return c.decode(c.entry)
}

func (c *cursor) name(key string) []byte {
	c.w.key = appendKey(c.w.key[:0], recordSpace, key)
	return c.w.key
}

func (c *cursor) keyOf(name []byte) string {
	if c.err != nil {
		return ""
	}
	if len(name) == 0 || name[0] != recordSpace {
		c.err = c.w.Err()
		return ""
	}
	return binenc.Alias(name[1:])
}

func (c *cursor) decode(entry backends.Entry) *backends.Event {
	if c.event.Key = c.keyOf(entry.Key); c.event.Key == "" {
		return nil
	}
	if _, c.err = c.event.Decode(entry.Value, hlc.Timestamp{}); c.err != nil {
		return nil
	}
	return &c.event
}

func (c *cursor) Close() error {
	if c.w != nil {
		c.r.release(c.w)
		c.w = nil
	}
	return c.err
}
