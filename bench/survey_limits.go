package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// work is the least that any server must do for a feature.
type work struct {
	trips, syncs, starts int
	// read and written count samples; the rest count bytes.
	read, written, sent, stored, copied int
}

// limits are the seconds that one of each kind of work takes on this machine.
type limits struct {
	trip, sync, start, read, written, sent, stored, copied float64
}

// of returns the time of w, with nothing done in parallel.
func (l limits) of(w work, durable bool) float64 {
	seconds := l.trip*float64(w.trips) + l.start*float64(w.starts) + l.sent*float64(w.sent) + l.read*float64(w.read) + l.written*float64(w.written)
	if seconds += l.copied * float64(w.copied); !durable {
		return seconds + l.copied*float64(w.stored)
	}
	return seconds + l.sync*float64(w.syncs) + l.stored*float64(w.stored)
}

func (l limits) String() string {
	s, rate := inSeconds.format, func(seconds float64) string { return inBytes.format(1/seconds) + "/s" }
	return fmt.Sprintf("The limits: a loopback round trip %s, an fsync %s, starting a process %s, a step of a bare Pebble iterator %s, "+
		"a bare Pebble write in key order %s; loopback carries %s, the disk takes %s and memory copies %s.",
		s(l.trip), s(l.sync), s(l.start), s(l.read), s(l.written), rate(l.sent), rate(l.stored), rate(l.copied))
}

// median repeats step, which returns its own time, for as long as the rounds
// allow, and three times unless it is slow.
func (t *trial) median(step func(i int) time.Duration) float64 {
	var took []time.Duration
	for start := time.Now(); len(took) == 0 || time.Since(start) < t.cellTime() || len(took) < 3 && time.Since(start) < 5*t.cellTime(); {
		took = append(took, step(len(took)))
	}
	slices.Sort(took)
	return took[(len(took)-1)/2].Seconds()
}

func (t *trial) cellTime() time.Duration {
	return time.Duration(t.options.rounds) * 20 * time.Millisecond
}

// clock returns how long step took, which must succeed.
func (t *trial) clock(step func() error) time.Duration {
	start := time.Now()
	t.check(step())
	return time.Since(start)
}

func (l *limits) measure(t *trial) {
	each := func(step func() error) float64 { return t.median(func(int) time.Duration { return t.clock(step) }) }
	const bulk = 16 << 20
	t.options.rounds = 10
	data, target := noise(bulk), make([]byte, bulk)
	l.copied = each(func() error { copy(target, data); return nil }) / bulk
	l.start = each(func() error { return exec.Command("true").Run() })

	file, err := os.Create(filepath.Join(t.dir(), "file"))
	t.check(err)
	defer file.Close()
	store := func(size int) float64 {
		return each(func() error {
			if _, err := file.Write(data[:size]); err != nil {
				return err
			}
			return file.Sync()
		})
	}
	l.sync, l.stored = store(128), store(bulk)/bulk

	send := func(size int) float64 {
		conn := t.sink(target[:size])
		return each(func() error {
			_, err := conn.Write(data[:size])
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
			return err
		})
	}
	l.trip, l.sent = send(1), send(bulk)/bulk
	l.measurePebble(t, data)
}

// sink returns a loopback connection that answers each bufferful with one byte.
func (t *trial) sink(buffer []byte) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	t.check(err)
	t.cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	t.check(err)
	go func() {
		defer far.Close()
		for err := error(nil); err == nil; {
			if _, err = io.ReadFull(far, buffer); err == nil {
				_, err = far.Write(buffer[:1])
			}
		}
	}()
	return near
}

type silent struct{ pebble.Logger }

func (silent) Infof(string, ...any) {}

func (l *limits) measurePebble(t *trial, data []byte) {
	const batch, size = 1000, 128
	db, err := pebble.Open(t.dir(), &pebble.Options{CacheSize: 256 << 20, Logger: silent{pebble.DefaultLogger}})
	t.check(err)
	defer db.Close()
	keys := 0
	l.written = t.median(func(int) time.Duration {
		b := db.NewBatch()
		for range batch {
			t.check(b.Set(fmt.Appendf(nil, "b/a/%09d", keys), data[keys*size%len(data):][:size], nil))
			keys++
		}
		return t.clock(func() error { return b.Commit(pebble.NoSync) })
	}) / batch
	t.check(db.Flush())
	l.read = t.median(func(int) time.Duration {
		it, err := db.NewIter(nil)
		t.check(err)
		return t.clock(func() error {
			for it.First(); it.Valid(); it.Next() {
				it.Value()
			}
			return it.Close()
		})
	}) / float64(keys)
}
