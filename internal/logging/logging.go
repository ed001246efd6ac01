// Package logging builds varve's logger: text or JSON, with repeats held back.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	// Each warning or error is written burst times in a window, then counted.
	burst  = 5
	window = 10 * time.Second
	// Messages of lower levels report distinct events, such as a link opening.
	infoBurst = 100
	// maxTracked bounds the messages whose repeats are counted at one time.
	maxTracked = 1024
)

// New returns a logger that writes format ("text" or "json") to w.
func New(w io.Writer, format string, level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(Limit(slog.NewTextHandler(w, options))), nil
	case "json":
		return slog.New(Limit(slog.NewJSONHandler(w, options))), nil
	}
	return nil, fmt.Errorf("unknown log format %q: want text or json", format)
}

// ParseLevel reads a level's name, or a filter in the form of RUST_LOG, of
// which the most verbose level counts. An empty text means info.
func ParseLevel(text string) (slog.Level, error) {
	if text == "" {
		return slog.LevelInfo, nil
	}
	lowest := slog.LevelError
	for directive := range strings.SplitSeq(strings.ToLower(text), ",") {
		switch directive[strings.LastIndexByte(directive, '=')+1:] {
		case "trace", "debug":
			lowest = min(lowest, slog.LevelDebug)
		case "info":
			lowest = min(lowest, slog.LevelInfo)
		case "warn", "warning":
			lowest = min(lowest, slog.LevelWarn)
		case "error", "off":
		default:
			return slog.LevelInfo, fmt.Errorf("unknown log level %q: want debug, info, warn or error", text)
		}
	}
	return lowest, nil
}

// Limit wraps next so that a flood of one message costs a few lines. The first
// line after a flood says how many were held back. Debug lines all pass.
func Limit(next slog.Handler) slog.Handler {
	return limiter{Handler: next, repeats: &repeats{byMessage: map[string]*tally{}}}
}

type limiter struct {
	slog.Handler
	*repeats
}

type repeats struct {
	mu        sync.Mutex
	byMessage map[string]*tally
}

type tally struct {
	since time.Time
	count int
}

func (l limiter) Handle(ctx context.Context, record slog.Record) error {
	if record.Level > slog.LevelDebug {
		held, pass := l.admit(&record)
		if !pass {
			return nil
		}
		if held > 0 {
			record = record.Clone()
			record.AddAttrs(slog.Int("repeats_held_back", held))
		}
	}
	return l.Handler.Handle(ctx, record)
}

func (r *repeats) admit(record *slog.Record) (held int, pass bool) {
	allowed := burst
	if record.Level < slog.LevelWarn {
		allowed = infoBurst
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.byMessage[record.Message]
	if t == nil {
		if len(r.byMessage) == maxTracked {
			clear(r.byMessage)
		}
		t = &tally{since: record.Time}
		r.byMessage[record.Message] = t
	}
	if record.Time.Sub(t.since) >= window {
		held, *t = t.count-allowed, tally{since: record.Time}
	}
	t.count++
	return held, t.count <= allowed
}

func (l limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limiter{l.Handler.WithAttrs(attrs), l.repeats}
}

func (l limiter) WithGroup(name string) slog.Handler {
	return limiter{l.Handler.WithGroup(name), l.repeats}
}
