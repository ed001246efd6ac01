package ledger_test

import (
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/server/storage/ledger"
)

func TestASnapshotKeepsTheWildcardsThatAreDroppedMeanwhile(t *testing.T) {
	for name, drop := range map[string]func(*ledger.Ledger){
		"purge":     func(l *ledger.Ledger) { apply(l, event(backends.Purge, "r/**", 20)) },
		"retention": func(l *ledger.Ledger) { maintain(l, at(20).Add(time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			limited := settings(true)
			limited.MaxAge = time.Hour
			l := open(limited)
			events := []backends.Event{
				event(backends.Put, "r/a", 1), event(backends.Delete, "r/*", 2), event(backends.Put, "r/a", 4),
				event(backends.Delete, "r/*", 6), event(backends.Put, "r/a", 8),
			}
			apply(l, events...)
			read(t, l, func(s *ledger.Snapshot) {
				drop(l)
				for record, err := range s.Scan("r/a", "", backends.Values) {
					compareHistory(t, s, must(record, err), timeline(events, "r/a"), backends.Span{To: at(3)})
				}
			})
		})
	}
}
