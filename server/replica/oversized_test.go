package replica

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/server/storage"
)

func TestAListFromZenohdThatIsOverTheLinksLimitFailsThePull(t *testing.T) {
	const limit = 1 << 20
	recorded := loadRecording()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(recorded.Now))
		links, log := link.NewMemory(), slog.New(slog.DiscardHandler)
		open := func(change func(*netcore.Config)) *netcore.Session {
			cfg := netcore.DefaultConfig(netcore.Router)
			cfg.Scouting.Multicast.Enabled, cfg.Listen, cfg.Transport.Link.Memory = false, nil, links
			change(&cfg)
			session := must.Get(netcore.Open(t.Context(), cfg))
			t.Cleanup(func() { _ = session.Close() })
			return session
		}
		zenohd := open(func(c *netcore.Config) { c.ID, c.Listen = recorded.Node, []string{"mem/zenohd"} })
		must.Get(zenohd.Queryable("@zid/"+recorded.Node.String()+"/*/aligner", func(q *netcore.Query) {
			if bytes.Equal(q.Attachment, recorded.Pulled[0].Query) {
				_ = q.Reply(&netcore.Sample{Key: q.Key, Attachment: make([]byte, limit+1)})
			}
		}))
		session := open(func(c *netcore.Config) { c.Connect, c.Transport.MaxMessageSize = []string{"mem/zenohd"}, limit })
		s := must.Get(storage.Open(recordedConfig(), memory.Open(), session.Node().Clock(), log))
		defer s.Close()
		must.Pass(t, s.Attach(session))
		r := must.Get(Start(session, s, nil, log))
		defer r.Close()
		time.Sleep(time.Second)
		must.Pass(t, zenohd.Publish(&netcore.Sample{Key: recorded.digestKey(), Payload: recorded.Digest}))
		time.Sleep(time.Second)
		if status := r.Status(); status.FailedPulls != 1 || !strings.Contains(status.Peers[0].LastError, "over 1048576 bytes") {
			t.Errorf("%+v", status)
		}
	})
}
