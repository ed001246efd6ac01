package replica

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

// farPlace counts fetches, and may have a record that is damaged.
type farPlace struct {
	spool.Remote
	fetches atomic.Int32
	damaged string
}

func (p *farPlace) FetchRecords(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	p.fetches.Add(1)
	for _, h := range heads {
		if h.Key == p.damaged {
			return backends.ErrCorrupt
		}
	}
	return p.Remote.FetchRecords(ctx, c, heads)
}

func (p *farPlace) FetchHistory(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	p.fetches.Add(1)
	return p.Remote.FetchHistory(ctx, c, heads)
}

func (p *farPlace) open(t *testing.T) (*spool.Store, *ledger.Ledger) {
	storage := spool.Storage{
		KeyExpr: "r/**", StripPrefix: "r", History: true,
		FormatEncoding: func(backends.Encoding) string { return "zenoh/bytes" },
		ParseEncoding:  func(string) backends.Encoding { return backends.Encoding{} },
	}
	p.Remote = fs.New(fs.Settings{Dir: t.TempDir()}, storage)
	volume := must.Get(spool.Open(t.Context(), p, spool.Options{Storage: storage, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { must.Pass(t, volume.Close()) })
	return volume, must.Get(ledger.Open(volume, ledger.Settings{KeyExpr: "r/**", StripPrefix: "r", History: true, Replication: simConfig().Replication}))
}

func TestFarValuesAreReadManyAtOnce(t *testing.T) {
	const keys = 200
	for _, test := range []struct {
		name, damaged string
		set           alignment.Set
		fetches       int32
	}{{"current", "", alignment.Current, 12}, {"damaged", "r/7", alignment.Current, 50}, {"history", "", alignment.History, 12}} {
		t.Run(test.name, func(t *testing.T) {
			place := farPlace{damaged: test.damaged}
			volume, l := place.open(t)
			var (
				events []backends.Event
				want   []string
			)
			for i := range keys {
				e := backends.Event{Key: fmt.Sprint("r/", i*37%keys), Timestamp: hlc.Timestamp{Time: hlc.FromTime(simStart) + hlc.Time(i)*hlc.Second/8, ID: hlc.ID{1}}}
				if i == keys/2 {
					e.Key = "r/none/*"
				}
				e.Payload = fmt.Appendf(nil, "%-1024s", e.Key)
				if events = append(events, e); e.Key != test.damaged {
					want = append(want, e.Key)
				}
			}
			must.Get(l.Apply(events))
			must.Pass(t, volume.Drain(t.Context()))
			place.fetches.Store(0)

			data := must.Get((&store{ledger: l}).Snapshot())
			defer data.Close()
			var got []string
			for record, err := range data.Records(alignment.TimeRange(test.set, 0, hlc.MaxTime), nil, 1<<20) {
				var e backends.Event
				must.Pass(t, err)
				must.Pass(t, decodeRecord(&e, record))
				if got = append(got, e.Key); strings.TrimSpace(string(e.Payload)) != e.Key || record.Position.Time != e.Timestamp.Time {
					t.Errorf("%s at %+v holds %.20q", e.Key, record.Position, e.Payload)
				}
			}
			if fetches := place.fetches.Load(); fetches == 0 || fetches > test.fetches || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%d fetches, of at most %d, gave\n%v, want\n%v", fetches, test.fetches, got, want)
			}
		})
	}
}

func TestACheckReadsFarValuesManyAtOnceAndNamesTheDamaged(t *testing.T) {
	for damaged, most := range map[string]int32{"": 30, "r/0": 600, "r/599": 600} {
		place := farPlace{damaged: damaged}
		volume, l := place.open(t)
		events := make([]backends.Event, 600)
		for i := range events {
			events[i] = backends.Event{Key: fmt.Sprintf("r/%d", i), Timestamp: hlc.Timestamp{Time: hlc.FromTime(simStart), ID: hlc.ID{1}}}
			events[i].Payload = make([]byte, 1024)
		}
		must.Get(l.Apply(events))
		must.Pass(t, volume.Drain(t.Context()))
		var found []error
		must.Pass(t, l.Read(func(s *ledger.Snapshot) error {
			return s.CheckValues(t.Context(), func(err error) error {
				found = append(found, err)
				return nil
			})
		}))
		if len(found) != min(len(damaged), 1) || damaged != "" && !strings.Contains(found[0].Error(), `"`+damaged+`"`) {
			t.Errorf("with %q damaged, found %v", damaged, found)
		}
		// Around the damage, each key's record and history are read alone.
		if fetches := place.fetches.Load(); fetches > most {
			t.Errorf("with %q damaged, %d fetches", damaged, fetches)
		}
	}
}
