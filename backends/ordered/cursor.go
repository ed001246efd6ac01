package ordered

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// cursor walks the record space.
type cursor struct {
	r     *reader
	w     *walker
	event backends.Event
	err   error
}

func (r *reader) Records(backends.Detail) (backends.Cursor, error) {
	w, err := r.walk(recordSpace, nil, nil)
	if err != nil {
		return nil, err
	}
	return &cursor{r: r, w: w}, nil
}

func (c *cursor) Seek(key string) *backends.Event { return c.decode(c.w.SeekGE(c.name(key))) }
func (c *cursor) Find(key string) *backends.Event { return c.decode(c.w.Find(c.name(key))) }
func (c *cursor) Next() *backends.Event           { return c.decode(c.w.Next()) }

func (c *cursor) name(key string) []byte {
	c.w.key = appendKey(c.w.key[:0], recordSpace, key)
	return c.w.key
}

func (c *cursor) decode(entry backends.Entry) *backends.Event {
	if c.err != nil {
		return nil
	}
	if len(entry.Key) == 0 || entry.Key[0] != recordSpace {
		c.err = c.w.Err()
		return nil
	}
	c.event.Key = binenc.Alias(entry.Key[1:])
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
