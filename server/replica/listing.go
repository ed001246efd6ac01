package replica

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage"
)

// listing is a storage's entry in every Directory. It is spelled out in the key
// of a liveliness token, so it is delivered reliably, through stock routers too,
// and goes when its node does.
type listing struct {
	Member
	Fingerprint uint64 `json:"group,string"`
	KeyExpr     string `json:"key_expr"`
	Replicated  bool   `json:"replicated,omitempty"`
	// Founded names the group that the replica knows of, and Size its members.
	Founded hlc.Timestamp `json:"founded,omitzero"`
	Size    int           `json:"size"`
}

func listingOf(node hlc.ID, s *storage.Storage) listing {
	cfg := s.Config()
	return listing{
		Member: Member{
			Replica: s.Ledger().ReplicaID(), Node: node, Storage: cfg.Name, Counts: s.Withheld() == nil,
			Complete: cfg.Complete, Durable: !cfg.Volatile, History: cfg.History, ReadOnly: cfg.ReadOnly,
		},
		Fingerprint: s.Group(), KeyExpr: cfg.KeyExpr, Replicated: cfg.Replication != nil, Size: 1,
	}
}

func (l listing) declare(session *netcore.Session) (*netcore.Token, error) {
	text, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	return session.Liveliness().Token(netcore.DirectoryPrefix + base64.RawURLEncoding.EncodeToString(text))
}

func parseListing(key string) (l listing, ok bool) {
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(key, netcore.DirectoryPrefix))
	ok = err == nil && json.Unmarshal(text, &l) == nil && keyexpr.Validate(l.KeyExpr) == nil
	return l, ok
}

// Announce lists a storage that does not align in every Directory, until the
// result is closed.
func Announce(session *netcore.Session, s *storage.Storage) (io.Closer, error) {
	return listingOf(session.ID(), s).declare(session)
}
