package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

const (
	defaultHTTPAddress = "127.0.0.1:8000"
	defaultMaxBody     = 256 << 20
)

// HTTP holds the settings of the REST API.
type HTTP struct {
	// Address is host:port.
	Address string
	// Origins are the other web origins that may call, or "*".
	Origins []string
	// Hosts are the DNS names by which a browser may reach this node, or "*".
	// IP addresses and localhost always may.
	Hosts []string
	// Users, unless nil, gives the password of each user who may call.
	Users map[string]string
	// MaxBody bounds the body of a request, in bytes.
	MaxBody int64
	// CertificateFile and KeyFile, if set, make it HTTPS.
	CertificateFile, KeyFile string
}

func (c *Config) readHTTP(v value) {
	h := &HTTP{MaxBody: defaultMaxBody}
	c.HTTP = h
	v.noEffect("work_thread_num", "max_block_thread_num")

	port := v.get("http_port").required().asText()
	if parsed(port, &h.Address, parseHTTPAddress) && h.Address != port.node.Text {
		port.hint("HTTP is open to this host only; to let others in, give the port as \"0.0.0.0:%s\"", port.node.Text)
	}
	list(v.get("allowed_origins"), &h.Origins, func(item value) (origin string) {
		parsed(item, &origin, parseOrigin)
		return origin
	})
	v.get("allowed_hosts").texts(&h.Hosts)
	v.get("max_body_size").size(&h.MaxBody)
	if tls := v.get("tls"); tls.isSet() {
		tls.get("certificate").required().text(&h.CertificateFile)
		tls.get("private_key").required().text(&h.KeyFile)
		if h.CertificateFile == "" || h.KeyFile == "" {
			tls.fail("want the names of two PEM files, as certificate and private_key")
		}
	}
}

func parseHTTPAddress(s string) (string, error) {
	address := s
	if !strings.Contains(s, ":") {
		address = "127.0.0.1:" + s
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || host == "" {
		return "", fmt.Errorf("invalid address %q: want a port, such as 8000, or host:port, such as 0.0.0.0:8000", s)
	}
	return address, nil
}

// parseOrigin returns the origin as a browser would send it.
func parseOrigin(s string) (string, error) {
	if s == "*" {
		return s, nil
	}
	u, err := url.Parse(strings.ToLower(s))
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Trim(u.Path, "/") != "" {
		return "", errors.New(`want "*" or an origin, such as "https://app.example:3000"`)
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, defaultPort), nil
}

// shareUsers gives HTTP the users of the links, and warns if that leaves it the
// one unguarded way in.
func (c *Config) shareUsers(root value) {
	if c.HTTP == nil {
		return
	}
	c.HTTP.Users = c.Node.Transport.Auth.Users
	byKey := c.Node.Transport.Link.TLS.Mutual || root.get("transport", "auth", "pubkey", "known_keys_file").isSet()
	if byKey && c.HTTP.Users == nil && reachesOut("tcp/"+c.HTTP.Address) {
		root.get("plugins").notice("HTTP on %s takes anyone, since certificates and keys guard Zenoh links only; "+
			"set transport.auth.usrpwd.dictionary_file, or keep HTTP on loopback", c.HTTP.Address)
	}
}
