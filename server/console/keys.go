package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

const (
	defaultEntries = 200
	maxEntries     = 1000
	// checkEvery is how many records a listing passes between looks at whether
	// anyone still wants it.
	checkEvery = 4096
)

// entry is a key that holds a value, or a folder: the start, up to and with a
// slash, of at least one such key.
type entry struct {
	Name      string        `json:"name"`
	Timestamp hlc.Timestamp `json:"timestamp,omitzero"`
	// History says that a storage of this key keeps its history.
	History bool `json:"history,omitempty"`
}

// page is a run of entries, in byte order of their names.
type page struct {
	Entries []entry `json:"entries"`
	// Next is the name of the first entry that was left out, if any was.
	Next string `json:"next,omitempty"`
	// Now is the node's clock, in milliseconds since 1970.
	Now int64 `json:"now"`
}

// listing asks for the keys that start with prefix, each cut after the first
// slash that follows it.
type listing struct {
	prefix, from string
	limit        int
	now          hlc.Time
	mayRead      func(key string) bool
}

func (h *Handler) serveKeys(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultEntries)))
	if err != nil || limit < 1 || limit > maxEntries {
		http.Error(w, fmt.Sprintf("limit must be a number from 1 to %d", maxEntries), http.StatusBadRequest)
		return
	}
	l := listing{prefix: query.Get("prefix"), from: query.Get("from"), limit: limit, now: h.Now(), mayRead: h.MayRead(r)}
	found, err := l.run(r.Context(), h.Storages())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(found) // the client is gone
}

func (l *listing) run(ctx context.Context, storages []*storage.Storage) (page, error) {
	var all []entry
	for _, s := range storages {
		if err := s.Read(func(snapshot *ledger.Snapshot) error {
			entries, err := l.walk(snapshot, func() error { return cmp.Or(ctx.Err(), s.Closing().Err()) })
			all = append(all, entries...)
			return err
		}); err != nil {
			return page{}, fmt.Errorf("storage %s: %w", s.Config().Name, err)
		}
	}
	slices.SortFunc(all, func(a, b entry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), b.Timestamp.Compare(a.Timestamp))
	})
	found := page{Entries: []entry{}, Now: l.now.UTC().UnixMilli()}
	for _, e := range all {
		switch last := len(found.Entries) - 1; {
		case last >= 0 && found.Entries[last].Name == e.Name:
			found.Entries[last].History = found.Entries[last].History || e.History
		case len(found.Entries) == l.limit:
			found.Next = e.Name
			return found, nil
		default:
			found.Entries = append(found.Entries, e)
		}
	}
	return found, nil
}

// walk returns one entry more than the limit, if there are that many. One
// visible key proves a folder, and a seek passes the rest of it, so the cost is
// that of the entries, and of the deleted or hidden keys between them.
func (l *listing) walk(snapshot *ledger.Snapshot, abandoned func() error) (entries []entry, err error) {
	records, err := snapshot.Records(backends.Heads)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	expiry := snapshot.Expiry(l.now)
	record := records.Seek(max(l.prefix, l.from))
	for passed := 0; record != nil && len(entries) <= l.limit && strings.HasPrefix(record.Key, l.prefix); passed++ {
		if passed%checkEvery == 0 {
			if err := abandoned(); err != nil {
				return nil, err
			}
		}
		switch slash := strings.IndexByte(record.Key[len(l.prefix):], '/'); {
		case record.Kind != backends.Put || record.Origin().Time < expiry || !l.mayRead(record.Key):
			record = records.Next()
		case slash < 0:
			entries = append(entries, entry{strings.Clone(record.Key), record.Timestamp, snapshot.Settings().History})
			record = records.Next()
		default:
			folder := strings.Clone(record.Key[:len(l.prefix)+slash])
			entries = append(entries, entry{Name: folder + "/"})
			record = records.Seek(folder + string(rune('/'+1)))
		}
	}
	return entries, nil
}
