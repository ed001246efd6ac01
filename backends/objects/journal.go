package objects

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

// The journal is the catalog's copy in the bucket: numbered pages, each one zstd
// frame of the lowest number that is still needed, then keys and values. To set
// them in order gives the catalog. A checkpoint is the whole catalog as further
// pages, after which the earlier ones are removed.
const (
	checkpointPageBytes = 4 << 20
	// A checkpoint is due after this many pages, or more bytes than it would take.
	maxPages        = 256
	minJournalBytes = 1 << 20
)

type journal struct {
	loaded bool
	// The pages from "oldest" up to but without "next" exist; those before
	// "needed" are obsolete.
	oldest, needed, next uint64
	// pages and bytes count what was written since the last checkpoint.
	pages, bytes    int
	checkpointBytes int
	nextScrub       time.Time
}

func pageName(number uint64) string { return journalFolder + positionText(number) }

// loadJournal finds the pages. New ones go after all that exist, even those of
// an upload or a checkpoint that did not finish.
func (a *Archive) loadJournal(ctx context.Context) error {
	if a.journal.loaded {
		return nil
	}
	var numbers []uint64
	j := journal{loaded: true}
	if err := a.bucket.List(ctx, journalFolder, func(o Object) error {
		if number, err := strconv.ParseUint(strings.TrimPrefix(o.Name, journalFolder), 16, 64); err == nil {
			numbers = append(numbers, number)
		}
		return nil
	}); err != nil {
		return err
	}
	if j.pages = len(numbers); j.pages > 0 {
		j.oldest, j.next = slices.Min(numbers), slices.Max(numbers)+1
		page, err := a.readPage(ctx, j.next-1)
		if err != nil {
			return err
		}
		j.needed = page.Uint64()
	}
	a.journal = j
	return nil
}

func (a *Archive) readPage(ctx context.Context, number uint64) (binenc.Reader, error) {
	page, err := a.frame(ctx, pageName(number), 0, 0)
	return binenc.Reader{Rest: page}, err
}

// writePages writes the entries as pages of about "most" bytes. The last page
// says that none before "needed" is.
func (a *Archive) writePages(ctx context.Context, c *spool.Catalog, entries iter.Seq2[string, []byte], most int, needed uint64) error {
	j := &a.journal
	page := make([]byte, 8)
	write := func(needed uint64) error {
		if err := c.Err(); err != nil {
			return err
		}
		binary.BigEndian.PutUint64(page, needed)
		if err := a.putPage(ctx, c, pageName(j.next), packer.EncodeAll(page, nil)); err != nil {
			return err
		}
		j.next, j.needed, j.pages, j.bytes = j.next+1, needed, j.pages+1, j.bytes+len(page)
		page = page[:8]
		return nil
	}
	for key, value := range entries {
		if len(page) >= most {
			if err := write(j.needed); err != nil {
				return err
			}
		}
		page = binenc.AppendBytes(binenc.AppendBytes(page, key), value)
	}
	return write(needed)
}

// putPage makes a page durable only after all that it refers to.
func (a *Archive) putPage(ctx context.Context, c *spool.Catalog, name string, page []byte) error {
	if err := a.bucket.Sync(); err != nil {
		return err
	}
	if _, err := a.put(ctx, c, Object{Name: name}, page); err != nil {
		return err
	}
	return a.bucket.Sync()
}

// record journals the catalog's changes, as one page and so atomically.
func (a *Archive) record(ctx context.Context, c *spool.Catalog) error {
	if a.storage.ReadOnly {
		return nil
	}
	if err := a.loadJournal(ctx); err != nil {
		return err
	}
	return a.writePages(ctx, c, c.Changes, MaxSize, a.journal.needed)
}

func (a *Archive) checkpoint(ctx context.Context, c *spool.Catalog) error {
	j, started := &a.journal, time.Now()
	before := j.bytes
	c.Set(scrubKey, nil)
	if err := a.writePages(ctx, c, c.Scan("", ""), checkpointPageBytes, j.next); err != nil {
		return err
	}
	j.checkpointBytes, j.pages, j.bytes = j.bytes-before, 0, 0
	j.nextScrub = time.Now().Add(20 * time.Since(started))
	return nil
}

func (a *Archive) compactJournal(ctx context.Context, c *spool.Catalog, hurry bool) error {
	if err := a.loadJournal(ctx); err != nil {
		return err
	}
	j := &a.journal
	scrub := len(c.Get(scrubKey)) > 0 && (hurry || time.Now().After(j.nextScrub))
	if scrub || j.pages > maxPages || j.bytes > max(minJournalBytes, 4*j.checkpointBytes) {
		if err := a.checkpoint(ctx, c); err != nil {
			return err
		}
	}
	var obsolete []Object
	for number := j.oldest; number < j.needed; number++ {
		obsolete = append(obsolete, Object{Name: pageName(number)})
	}
	if err := a.remove(ctx, c, obsolete); err != nil {
		return err
	}
	j.oldest = j.needed
	return nil
}

// replayJournal fills an empty catalog.
func (a *Archive) replayJournal(ctx context.Context, r *spool.Restorer) error {
	if err := a.loadJournal(ctx); err != nil {
		return err
	}
	var numbers []uint64
	for number := a.journal.needed; number < a.journal.next; number++ {
		numbers = append(numbers, number)
	}
	if err := inOrder(ctx, numbers, a.readPage, func(number uint64, page binenc.Reader) error {
		for page.Uint64(); len(page.Rest) > 0; {
			r.Set(string(page.Bytes()), page.Bytes())
		}
		if page.Failed {
			return corrupt(pageName(number))
		}
		return r.Step()
	}); err != nil {
		return err
	}
	position, _ := strconv.ParseUint(string(r.Get(positionKey)), 16, 64) // none is zero
	if position < r.Position {
		return fmt.Errorf("%w: the newest pages of %s are missing", backends.ErrCorrupt, journalFolder)
	}
	r.Position = position
	return r.Flush()
}
