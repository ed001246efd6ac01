package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/varve-io/varve/backends"
)

// alone ends the second replica, so that it costs the writes nothing.
func (s *site) alone() {
	if s.replica != nil {
		s.replica.Kill()
	}
}

// unused returns the first of n sample numbers that no write has had, so that an
// earlier write cannot pass a later one's check.
func (s *site) unused(n int) int {
	s.numbered += n
	return s.samples + s.numbered - n
}

// keyStride scatters single writes over the keys.
const keyStride = 7919

func (s *site) puts(way string, acks int) (float64, work) {
	if acks == 1 {
		s.alone()
	}
	least := s.storing(1)
	if way == byZenoh {
		return s.stock("", args{"parameters": fmt.Sprint("_op=put;_acks=", acks), "write": true, "replies": 1, "seconds": s.cellTime().Seconds()}), least
	}
	var n int
	seconds := s.median(func(int) time.Duration {
		n = s.unused(keyStride)
		return s.write(way, backends.Put, s.key(n), n, acks)
	})
	s.get(byGo, read{expr: s.key(n), replies: 1, first: n, end: n + 1})
	return seconds, least
}

// publish sends puts without waiting for each, until the last can be read.
func (s *site) publish(way string) (float64, work) {
	s.alone()
	n := s.burst()
	first := s.unused(n)
	last, line := first, bytes.Repeat([]byte("x"), s.valueSize)
	var took time.Duration
	switch way {
	case byREST:
		n = min(n, 1000)
		for i := range n {
			last = first + i
			took += s.request(http.MethodPut, s.key(last)+"?_acks=0", s.value(last))
		}
	case byCLI: // lines of text, on one key
		took = s.command(s.server, bytes.Repeat(append(line, '\n'), n), "pub", s.key(last), "-")
	default:
		took = s.clock(func() error {
			for i := range n {
				last = first + i
				s.check(s.session.Put(s.key(last), s.value(last)))
			}
			return nil
		})
	}
	took += s.write(byGo, backends.Put, probeKey, 0, 1)
	if way != byCLI {
		s.get(byGo, read{expr: s.key(last), replies: 1, first: last, end: last + 1})
	} else if s.request(http.MethodGet, s.key(last)+"?_raw", nil); !bytes.Equal(s.output.Bytes(), line) {
		s.failf("%s holds %.100q", s.key(last), s.output.Bytes())
	}
	least := s.storing(n)
	if way == byREST {
		least.trips = n
	}
	return took.Seconds(), least
}

// values counts what a selector gives, and its different values.
func (s *site) values(sel string) (replies, different int) {
	seen := map[int]bool{}
	for reply, err := range s.client.Get(context.Background(), sel) {
		s.check(err)
		replies, seen[s.number(reply.Payload)] = replies+1, true
	}
	return replies, len(seen)
}

// updating is a wildcard update of a group, which has had none while there are enough.
func updating(name string, kind backends.Kind) feature {
	return feature{name: name, ways: anyWay, run: func(s *site, way string) (float64, work) {
		s.alone()
		s.changed++
		expr, least := s.group(s.changed), work{trips: 1, syncs: 1, read: s.groupSpan(), written: s.fan}
		if kind == backends.Purge {
			least.read += s.fan * s.versions
		}
		took := s.write(way, kind, expr, 0, 1)
		want := 0
		switch kind {
		case backends.Put:
			want, least.sent, least.stored = s.fan, s.valueSize, s.bytesOf(s.fan)
		case backends.Purge:
			expr += "?_time=[..]"
		case backends.Delete:
		}
		if replies, different := s.values(expr); replies != want || different > 1 {
			s.failf("%s then has %d replies with %d values", expr, replies, different)
		}
		return took.Seconds(), least
	}}
}

func (s *site) deletes(way string) (float64, work) {
	s.alone()
	var key string
	seconds := s.median(func(int) time.Duration {
		key = s.key(s.unused(keyStride))
		_, err := s.client.Put(context.Background(), key, nil, 1) // an earlier feature may have deleted it
		s.check(err)
		return s.write(way, backends.Delete, key, 0, 1)
	})
	if replies, _ := s.values(key); replies > 0 {
		s.failf("%s is still there", key)
	}
	return seconds, work{trips: 1, syncs: 1, written: 1}
}
