package rest

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/link"
)

// caller is how requests reach the node. Access control treats its session as
// a client with the same user name, link protocol and interface.
type caller struct {
	session *netcore.Session
	client  *client.Client
}

// callerKey takes few values: one for each user and address of this machine.
type callerKey struct {
	user  string
	local netip.Addr
}

// authenticate returns the request's user, or "" on a node that has no users.
func (h *Handler) authenticate(w http.ResponseWriter, r *http.Request) (user string, err error) {
	if h.Users == nil {
		return "", nil
	}
	user, password, _ := r.BasicAuth()
	wanted, known := h.Users[user]
	// Hashes have one length, so the time taken says nothing of the password's.
	given, right := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(wanted))
	if subtle.ConstantTimeCompare(given[:], right[:]) == 1 && known {
		return user, nil
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="varve", charset="UTF-8"`)
	return "", statusError{http.StatusUnauthorized, "this node needs a user and a password, as in curl -u USER"}
}

// MayRead returns the test of which keys the user of a request may get. It is for
// Pages, which see only requests whose password was right.
func (h *Handler) MayRead(r *http.Request) func(key string) bool {
	session := h.Session(r)
	return func(key string) bool { return session.Origin().MayRead(session.FullKey(key)) }
}

// Session returns the one that acts for the user of a request. It too is for Pages.
func (h *Handler) Session(r *http.Request) *netcore.Session {
	var user string
	if h.Users != nil {
		user, _, _ = r.BasicAuth()
	}
	return h.callerFor(user, r).session
}

func (h *Handler) callerFor(user string, r *http.Request) *caller {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	key := callerKey{user: user, local: local.AddrPort().Addr()}
	h.mu.RLock()
	c := h.callers[key]
	h.mu.RUnlock()
	if c != nil {
		return c
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.callers[key] == nil {
		info := link.Info{Protocol: "tcp", Interfaces: link.InterfacesOf(key.local)}
		if r.TLS != nil {
			info.Protocol = "tls"
		}
		session := h.Node.SessionFor(filter.Identity{User: user, Links: []link.Info{info}})
		h.callers[key] = &caller{session: session, client: client.New(session, h.QueryTimeout)}
	}
	return h.callers[key]
}
