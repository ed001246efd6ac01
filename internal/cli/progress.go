package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// progressLine is the time between two lines of progress where there is no terminal.
const progressLine = 10 * time.Second

// progress shows how far long work has come: as a bar on a terminal, else as a
// line now and then. It is safe for concurrent use.
type progress struct {
	done atomic.Int64
	stop func()
}

// startProgress counts in bytes if unit is empty. A total of 0 is unknown.
func (a *app) startProgress(label string, total int64, unit string) *progress {
	p := &progress{}
	describe := func() string {
		done := p.done.Load()
		text := humanize.Bytes(uint64(done))
		if unit != "" {
			text = count(done, unit)
		}
		if total > 0 {
			text += fmt.Sprintf(" (%d%%)", min(100, done*100/total))
		}
		return text
	}
	period, show, finish := progressLine, func() { a.say("%s: %s", label, describe()) }, func() {}
	if terminalWidth(a.stderr) > 0 {
		var style mpb.BarFillerBuilder = mpb.BarStyle()
		if total == 0 {
			style = mpb.SpinnerStyle().PositionLeft()
		}
		bars := mpb.New(mpb.WithOutput(a.stderr), mpb.WithWidth(40))
		bar := bars.New(total, style, mpb.BarRemoveOnComplete(), mpb.PrependDecorators(decor.Name(label+" ")),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return describe() })))
		period, show, finish = 100*time.Millisecond, func() { bar.SetCurrent(p.done.Load()) }, func() { bar.Abort(true); bars.Wait() }
	}
	quit := make(chan struct{})
	go func() {
		for ticks := time.Tick(period); ; {
			select {
			case <-ticks:
				show()
			case <-quit:
				return
			}
		}
	}()
	p.stop = func() { quit <- struct{}{}; finish() }
	return p
}

// Write counts bytes, for io.TeeReader.
func (p *progress) Write(b []byte) (int, error) {
	p.done.Add(int64(len(b)))
	return len(b), nil
}

// readWithProgress calls read with r, which has size bytes, behind a progress bar.
func (a *app) readWithProgress(label string, r io.Reader, size int64, read func(io.Reader) error) error {
	p := a.startProgress(label, size, "")
	defer p.stop()
	return read(io.TeeReader(r, p))
}
