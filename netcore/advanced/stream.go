package advanced

import (
	"slices"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// stream puts one publisher's samples in order, and drops repeats.
type stream struct {
	origin
	deliver func(*netcore.Sample)
	missed  func(count uint32)

	started bool
	last    uint32        // number of the last sample delivered
	stamp   hlc.Timestamp // its timestamp
	held    []*netcore.Sample
	bytes   int // of held
	backlog *backlog

	asking int  // queries for it that are running
	again  bool // a gap has opened since the last one started
	alive  bool // its token is
	seen   time.Time
}

// backlog is what all streams of a subscriber hold.
type backlog struct {
	bytes int
	// largest held the most when it was last compared with another.
	largest *stream
}

func (s *stream) compare(a, b *netcore.Sample) int {
	if s.numbered {
		return int(int32(a.Source.Sequence - b.Source.Sequence))
	}
	return a.Timestamp.Compare(b.Timestamp)
}

func (s *stream) isNew(sample *netcore.Sample) bool {
	return !s.started || s.compare(sample, &netcore.Sample{Timestamp: s.stamp, Source: netcore.Source{Sequence: s.last}}) > 0
}

func (s *stream) isNext(sample *netcore.Sample) bool {
	return s.numbered && s.started && sample.Source.Sequence == s.last+1
}

// pass delivers a sample, whatever came before it, and the held ones that follow it.
func (s *stream) pass(sample *netcore.Sample) {
	for {
		if s.numbered && s.started && !s.isNext(sample) {
			s.missed(sample.Source.Sequence - s.last - 1)
		}
		s.started, s.last, s.stamp = true, sample.Source.Sequence, sample.Timestamp
		s.deliver(sample)
		for len(s.held) > 0 && !s.isNew(s.held[0]) {
			s.pop()
		}
		if len(s.held) == 0 || !s.isNext(s.held[0]) {
			return
		}
		sample = s.pop()
	}
}

func (s *stream) pop() (oldest *netcore.Sample) {
	oldest, s.held[0], s.held = s.held[0], nil, s.held[1:]
	s.count(-sizeOf(oldest))
	return oldest
}

func (s *stream) count(bytes int) {
	s.bytes += bytes
	s.backlog.bytes += bytes
}

// hold keeps a copy of a sample until those before it have come. Past a
// limit, the oldest of the publisher that takes the room stops waiting: a quiet
// one's live sample would else go ahead of its history, which is then dropped.
func (s *stream) hold(sample *netcore.Sample) {
	if at, repeated := slices.BinarySearchFunc(s.held, sample, s.compare); !repeated {
		s.held = slices.Insert(s.held, at, sample.Clone())
		s.count(sizeOf(sample))
	}
	if len(s.held) > maxHeld {
		s.pass(s.pop())
	}
	for b := s.backlog; ; b.largest.pass(b.largest.pop()) {
		if b.largest == nil || b.largest.bytes < s.bytes {
			b.largest = s
		}
		if b.bytes <= maxHeldBytes {
			return
		}
	}
}

// flush delivers all that is held, and reports the gaps that remain.
func (s *stream) flush() {
	for len(s.held) > 0 {
		s.pass(s.pop())
	}
}

func sizeOf(s *netcore.Sample) int {
	const overhead = 256
	return overhead + len(s.Key) + len(s.Payload) + len(s.Attachment) + len(s.Encoding.Schema)
}
