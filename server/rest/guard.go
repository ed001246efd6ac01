package rest

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/config"
)

// privateDomains cannot be registered in the public DNS.
var privateDomains = []string{".local", ".internal", ".home.arpa", ".lan", ".svc"}

// guard keeps other web sites from using the API through a visitor's browser.
type guard struct {
	origins, hosts []string
	address        string
	loopback       bool
}

func newGuard(cfg config.HTTP) *guard {
	g := &guard{address: cfg.Address, origins: cfg.Origins, hosts: []string{"localhost", ""}}
	if name, err := os.Hostname(); err == nil {
		g.hosts = append(g.hosts, strings.ToLower(name))
	}
	for _, name := range append([]string{hostOf(cfg.Address)}, cfg.Hosts...) {
		g.hosts = append(g.hosts, hostOf(name))
	}
	ip, _ := netip.ParseAddr(hostOf(cfg.Address))
	g.loopback = ip.IsLoopback() || hostOf(cfg.Address) == "localhost"
	return g
}

func hostOf(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}

// admit refuses the request, or sets the headers that let its origin read the response.
func (g *guard) admit(response http.Header, r *http.Request) error {
	if !g.knowsHost(r) {
		return fault.Denied.Errorf("this node does not answer to the name %q; add it to plugins.rest.allowed_hosts", hostOf(r.Host))
	}
	origin, site := header(r, "Origin"), header(r, "Sec-Fetch-Site")
	if len(g.origins) > 0 {
		response.Add("Vary", "Origin")
	}
	switch _, originHost, _ := strings.Cut(origin, "://"); {
	case origin != "" && slices.Contains(g.origins, origin):
		allowOrigin(response, r, origin)
		response.Set("Access-Control-Allow-Credentials", "true")
	case slices.Contains(g.origins, "*"):
		allowOrigin(response, r, "*")
	case site == "same-origin" || site == "none":
	case site == "" && (origin == "" || strings.EqualFold(originHost, r.Host)):
	case r.URL.Path == "/" && r.Method == http.MethodGet && header(r, "Sec-Fetch-Dest") == "document":
		// A link to the console.
	default:
		return fault.Denied.Errorf("requests from other web origins are refused; list yours in plugins.rest.allowed_origins")
	}
	return nil
}

func allowOrigin(response http.Header, r *http.Request, origin string) {
	response.Set("Access-Control-Allow-Origin", origin)
	if r.Method == http.MethodOptions {
		response.Set("Access-Control-Allow-Methods", allowedMethods)
		response.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
	}
}

// knowsHost stops DNS rebinding, in which a site points its own name at this
// node and so becomes the same origin. A certificate rules that out. On an
// open address, scripts may use any name, as they could with zenohd.
func (g *guard) knowsHost(r *http.Request) bool {
	if r.Host == g.address {
		return true
	}
	host := hostOf(r.Host)
	if _, err := netip.ParseAddr(host); err == nil || r.TLS != nil || strings.HasSuffix(host, ".localhost") ||
		slices.Contains(g.hosts, host) || slices.Contains(g.hosts, "*") {
		return true
	}
	private := !strings.Contains(host, ".") ||
		slices.ContainsFunc(privateDomains, func(domain string) bool { return strings.HasSuffix(host, domain) })
	return !g.loopback && (private || !fromBrowser(r))
}

// fromBrowser looks for headers that a page can change but cannot take away.
func fromBrowser(r *http.Request) bool {
	language, hasLanguage := r.Header["Accept-Language"]
	// Node.js sends "*" with Sec-Fetch-Mode, which browsers keep from plain HTTP.
	return hasLanguage && (language[0] != "*" || header(r, "Sec-Fetch-Mode") == "") ||
		header(r, "Origin") != "" || strings.HasPrefix(header(r, "User-Agent"), "Mozilla/")
}

// header is Header.Get for a name that is already canonical.
func header(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
