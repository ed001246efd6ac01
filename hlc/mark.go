package hlc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// lease is how far beyond an issued timestamp the mark is set. A longer one
// means fewer syncs, and a longer wait at the start that follows a crash.
const lease = 400 * time.Millisecond

// The mark's file is a big-endian Time and its CRC-32. It is overwritten in
// place, within one sector, so that a full disk cannot stop it.
const markSize = 12

// mark keeps on disk a time that no issued timestamp exceeds.
type mark struct {
	file    *os.File
	onError func(error)

	ceiling  atomic.Uint64 // what the file says; written under mu
	renewing atomic.Bool
	renewals sync.WaitGroup
	mu       sync.Mutex // serialises writes to file
}

// KeepIn makes an unused clock never issue a timestamp at or below one from an
// earlier run on the same file, even if the wall clock was set back or the
// process was killed. onError hears of failures to keep the mark. The caller
// syncs the directory of a new file.
func (c *Clock) KeepIn(path string, onError func(error)) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("open clock: %w", err)
	}
	floor, err := readMark(file)
	if err != nil {
		return errors.Join(fmt.Errorf("read clock %s: %w", path, err), file.Close())
	}
	c.mark = &mark{file: file, onError: onError}
	c.last.Store(uint64(floor))
	// After a crash the mark leads by up to a lease. Stamping ahead of the
	// other nodes would let our writes beat their later ones, so wait it out.
	if lead := floor.Sub(c.Physical()); lead <= lease {
		time.Sleep(lead)
	}
	return nil
}

// Close records the last timestamp exactly. The clock must not issue another.
func (c *Clock) Close() error {
	if c.mark == nil {
		return nil
	}
	c.mark.renewals.Wait()
	return errors.Join(c.mark.write(Time(c.last.Load())), c.mark.file.Close())
}

func readMark(file *os.File) (Time, error) {
	var b [markSize]byte
	switch _, err := io.ReadFull(file, b[:]); {
	case errors.Is(err, io.EOF):
		return 0, nil
	case err != nil:
		return 0, err
	case binary.BigEndian.Uint32(b[8:]) != crc32.ChecksumIEEE(b[:8]):
		return 0, errors.New("the file is damaged; check that the system time is right, then remove it")
	}
	return Time(binary.BigEndian.Uint64(b[:])), nil
}

// cover returns once the mark is at or above t. A busy clock renews the mark
// ahead of need, so only the first timestamp after a pause waits for the disk.
func (m *mark) cover(t Time) {
	const margin = Second * Time(lease/2) / Time(time.Second)
	switch ceiling := Time(m.ceiling.Load()); {
	case t > ceiling:
		m.raise(t, t)
	case ceiling-t < margin && m.renewing.CompareAndSwap(false, true):
		m.renewals.Go(func() {
			m.raise(ceiling+1, t)
			m.renewing.Store(false)
		})
	}
}

// raise sets the mark a lease beyond t, unless it has already reached needed.
func (m *mark) raise(needed, t Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if Time(m.ceiling.Load()) >= needed {
		return
	}
	ceiling := t.Add(lease)
	// A failing disk must not stop routing: report it, and try a lease later.
	if err := m.write(ceiling); err != nil && m.onError != nil {
		m.onError(err)
	}
	m.ceiling.Store(uint64(ceiling))
}

func (m *mark) write(t Time) error {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, markSize), uint64(t))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	if _, err := m.file.WriteAt(b, 0); err != nil {
		return fmt.Errorf("save clock: %w", err)
	}
	return m.file.Sync()
}
