// Package console serves the web console: static files, and the listing of keys
// that its tree needs. All else that the pages do goes through the REST API.
package console

import (
	"bytes"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage"
)

// Prefix starts every path of the console, other than "/".
const Prefix = "/@varve/console/"

// policy lets the pages load our own files and call this node, and no more.
// With Trusted Types required and none allowed, the browser refuses to parse
// any string as markup. Stored images are shown from data: URLs, which have no
// origin even if they are opened in a tab of their own.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// contentTypes does not leave it to the system, whose table may be wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves GET for "/" and all below Prefix. It leaves it to the REST
// handler in front of it to refuse other origins and unknown users.
type Handler struct {
	// Storages returns the storages that are open.
	Storages func() []*storage.Storage
	// Now is the node's clock.
	Now func() hlc.Time
	// MayRead returns the test of which keys a request's user may get.
	MayRead func(*http.Request) func(key string) bool
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	switch name := strings.TrimPrefix(r.URL.Path, Prefix); name {
	case "/":
		serveAsset(w, r, "index.html")
	case "keys":
		h.serveKeys(w, r)
	default:
		serveAsset(w, r, name)
	}
}

// serveAsset has browsers check their copy on each use, so an upgrade shows at once.
func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("Etag", fmt.Sprintf(`"%x"`, xxh3.Hash(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
