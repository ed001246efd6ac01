package main

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

// cpu returns the CPU seconds that the processes have used.
func (t *trial) cpu(processes ...*rig.Process) (seconds float64) {
	const ticksPerSecond = 100 // USER_HZ, on every architecture that Go supports
	for _, p := range processes {
		stat, err := p.Proc("stat")
		t.check(err)
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		seconds += (t.number(fields[11]) + t.number(fields[12])) / ticksPerSecond // utime, stime
	}
	return seconds
}

// resident returns the bytes of memory that the processes hold now.
func (t *trial) resident(processes ...*rig.Process) (bytes float64) {
	for _, p := range processes {
		bytes += t.memory(p, "VmRSS:")
	}
	return bytes
}

// peakResident returns the most memory that p has held.
func (t *trial) peakResident(p *rig.Process) float64 { return t.memory(p, "VmHWM:") }

func (t *trial) memory(p *rig.Process, field string) float64 {
	bytes, err := p.Memory(field)
	t.check(err)
	return bytes
}

func (t *trial) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	t.check(err)
	return n
}

// settle waits, for half a minute at most, until p has finished the work that
// it put off, so that the next row does not pay for it.
func (t *trial) settle(p *rig.Process) {
	const window = 250 * time.Millisecond
	for range 120 {
		before := t.cpu(p)
		time.Sleep(window)
		if t.cpu(p)-before < window.Seconds()/10 {
			return
		}
	}
}

// timed runs work, which returns how many operations it did, and returns their
// rate and what they cost the servers.
func (t *trial) timed(work func() (operations int), servers ...*rig.Process) figure {
	cpu, start := t.cpu(servers...), time.Now()
	operations := float64(work())
	seconds := time.Since(start).Seconds()
	return figure{Value: operations / seconds, CPU: (t.cpu(servers...) - cpu) / operations, Resident: t.resident(servers...)}
}

// files returns the sizes of the files under dir whose names end in suffix.
// One that goes while it is being looked at is left out.
func (t *trial) files(dir, suffix string) (sizes []int64) {
	t.check(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		if err == nil && !info.IsDir() && strings.HasSuffix(path, suffix) {
			sizes = append(sizes, info.Size())
		}
		return err
	}))
	return sizes
}

func (t *trial) diskBytes(dir, suffix string) (total float64) {
	for _, size := range t.files(dir, suffix) {
		total += float64(size)
	}
	return total
}
