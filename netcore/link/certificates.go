package link

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

var tlsOptions = func() []string {
	names := []string{"enable_mtls", "verify_name_on_connect", "close_link_on_expiration", "tls_handshake_timeout_ms"}
	for name := range new(TLS).Files() {
		names = append(names, name+"_file", name+"_raw", name+"_base64")
	}
	return names
}()

// TLS holds the certificates and rules of tls and quic links.
type TLS struct {
	// RootCA signs the certificates of other nodes.
	RootCA                         PEM
	ListenCertificate, ListenKey   PEM
	ConnectCertificate, ConnectKey PEM
	// Mutual makes a listener demand a certificate, and a dialer show its own.
	Mutual bool
	// SkipNameCheck makes a dialer accept any certificate that RootCA has signed.
	SkipNameCheck bool
	// CloseOnExpiry ends a link when the other side's certificate expires.
	CloseOnExpiry bool
	Buffers       Buffers
}

// PEM is text given directly or, failing that, a file that is read on each use.
type PEM struct {
	Text []byte
	File string
}

func (p PEM) isSet() bool { return p.Text != nil || p.File != "" }

func (p PEM) read() ([]byte, error) {
	if p.Text != nil {
		return p.Text, nil
	}
	return os.ReadFile(p.File)
}

// DecodePEM reads PEM text that was encoded in base64, on one line or several.
func DecodePEM(encoded string) (PEM, error) {
	text, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	return PEM{Text: text}, err
}

// Files returns t's PEM fields under their names in Zenoh's configuration.
func (t *TLS) Files() map[string]*PEM {
	return map[string]*PEM{
		"root_ca_certificate": &t.RootCA,
		"listen_certificate":  &t.ListenCertificate, "listen_private_key": &t.ListenKey,
		"connect_certificate": &t.ConnectCertificate, "connect_private_key": &t.ConnectKey,
	}
}

// with returns t as an endpoint's options change it.
func (t TLS) with(options Parameters) (*TLS, error) {
	for name, p := range t.Files() {
		if raw, set := options[name+"_raw"]; set {
			*p = PEM{Text: []byte(raw)}
		} else if file, set := options[name+"_file"]; set {
			*p = PEM{File: file}
		} else if encoded, set := options[name+"_base64"]; set {
			var err error
			if *p, err = DecodePEM(encoded); err != nil {
				return nil, fmt.Errorf("option %s_base64: %w", name, err)
			}
		}
	}
	mutual, mutualErr := options.Bool("enable_mtls", t.Mutual)
	checkName, nameErr := options.Bool("verify_name_on_connect", !t.SkipNameCheck)
	expire, expireErr := options.Bool("close_link_on_expiration", t.CloseOnExpiry)
	t.Mutual, t.SkipNameCheck, t.CloseOnExpiry = mutual, !checkName, expire
	return &t, errors.Join(mutualErr, nameErr, expireErr)
}

func keyPair(side string, certificate, key PEM) ([]tls.Certificate, error) {
	if !certificate.isSet() || !key.isSet() {
		return nil, fmt.Errorf("TLS needs %s_certificate and %[1]s_private_key", side)
	}
	certificateText, certificateErr := certificate.read()
	keyText, keyErr := key.read()
	err := errors.Join(certificateErr, keyErr)
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(certificateText, keyText)
	}
	if err != nil {
		return nil, fmt.Errorf("%s_certificate and %[1]s_private_key: %w", side, err)
	}
	return []tls.Certificate{pair}, nil
}

// trust adds RootCA, which the named setting calls for, to pool.
func (t *TLS) trust(pool *x509.CertPool, setting string) (*x509.CertPool, error) {
	if !t.RootCA.isSet() {
		return nil, fmt.Errorf("%s needs root_ca_certificate", setting)
	}
	text, err := t.RootCA.read()
	if err != nil {
		return nil, fmt.Errorf("root_ca_certificate: %w", err)
	}
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("root_ca_certificate holds no certificate in PEM form")
	}
	return pool, nil
}

func (t *TLS) server() (config *tls.Config, err error) {
	// Without tickets, every link has its certificate checked afresh.
	config = &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
	if config.Certificates, err = keyPair("listen", t.ListenCertificate, t.ListenKey); err == nil && t.Mutual {
		config.MinVersion, config.ClientAuth = tls.VersionTLS13, tls.RequireAndVerifyClientCert
		config.ClientCAs, err = t.trust(x509.NewCertPool(), "enable_mtls")
	}
	return config, err
}

func (t *TLS) client(host string) (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: host, DynamicRecordSizingDisabled: true}
	if t.Mutual {
		if config.Certificates, err = keyPair("connect", t.ConnectCertificate, t.ConnectKey); err != nil {
			return nil, err
		}
	}
	switch {
	case t.SkipNameCheck:
		// Public authorities must not count here: anybody can get some name from them.
		config.InsecureSkipVerify = true
		config.RootCAs, err = t.trust(x509.NewCertPool(), "verify_name_on_connect=false")
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state, config.RootCAs) }
	case t.RootCA.isSet():
		pool, systemErr := x509.SystemCertPool()
		if systemErr != nil {
			pool = x509.NewCertPool()
		}
		config.RootCAs, err = t.trust(pool, "")
	}
	return config, err
}

func verifyChain(state tls.ConnectionState, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(c)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}

// identify notes who the other side of a finished handshake is.
func (t *TLS) identify(info *Info, state tls.ConnectionState) {
	for i, c := range state.PeerCertificates {
		if i == 0 {
			info.CommonName = c.Subject.CommonName
		}
		if t.CloseOnExpiry && (i == 0 || c.NotAfter.Before(info.Expires)) {
			info.Expires = c.NotAfter
		}
	}
}

// handshakeLimit reads the option that bounds an accepted link's TLS handshake.
func handshakeLimit(e Endpoint) (time.Duration, error) {
	millis, err := e.Options.Int("tls_handshake_timeout_ms", 10_000)
	return time.Duration(millis) * time.Millisecond, err
}
