package pebble

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/varve-io/varve/backends/ordered"
)

const (
	memTableBytes = 32 << 20
	// cacheBytes includes the memtables, which Pebble charges to its cache.
	cacheBytes         = 160 << 20
	retainedBatchBytes = 8 << 20
)

func tuning(dir string, opts Options, lock *pebble.Lock, damaged context.Context, alarm func(cause error)) *pebble.Options {
	log := opts.Logger
	o := &pebble.Options{
		FS:                          reservingFS{opts.Files, dir, damaged},
		Lock:                        lock,
		Logger:                      logger{log},
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: maxMemTables,
		L0CompactionThreshold:       4,
		L0StopWritesThreshold:       1000, // the pacer acts long before
		// Level 0 must not wait for a long compaction further down.
		CompactionConcurrencyRange: func() (lower, upper int) { return 2, 3 },
		EventListener: &pebble.EventListener{
			// Pebble's own reaction is to exit. The read that met the damage
			// fails, and everything else can still be served.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				log.Error("a stored file is damaged", "file", info.Path, "error", info.Details.Error())
				alarm(classify(info.Details))
			},
			WriteStallBegin: func(info pebble.WriteStallBeginInfo) { log.Info("writes wait for the disk", "cause", info.Reason) },
			BackgroundError: func(err error) { log.Error("pebble failed in the background", "error", err.Error()) },
		},
	}
	// Small files make small compactions, which need little free space.
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = 16 << 20 << min(level, 2)
	}
	o.Levels[0] = pebble.LevelOptions{BlockSize: 8 << 10, IndexBlockSize: 256 << 10, FilterPolicy: bloom.FilterPolicy(10)}
	if opts.LatestOnly {
		o.Levels[0].BlockSize = 4 << 10 // a get reads less; history would take a quarter more space
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionBalanced })
	// History is written once and is worth compressing hard. The rest, which
	// sorts after it, is rewritten and read at random.
	o.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(pebble.DefaultComparer.Compare,
		pebble.KeyRange{Start: []byte{ordered.HistorySpace + 1}, End: []byte{0xff}},
		pebble.SpanPolicy{PreferFastCompression: true})
	// Large values go to files of their own, so that compactions do not copy
	// them. History blocks stay below this size.
	o.Experimental.EnableColumnarBlocks = func() bool { return true }
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled: true, MinimumSize: 64 << 10, MaxBlobReferenceDepth: 10,
			RewriteMinimumAge: time.Minute, TargetGarbageRatio: 0.2,
		}
	}
	return o
}

type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf is called when the log or manifest cannot be written, and must not
// return. Nothing that was acknowledged is lost.
func (l logger) Fatalf(format string, args ...any) {
	l.log.Error("stopping: the disk failed", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
