package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Authority issues certificates for the loopback address, valid for a day.
type Authority struct {
	// File is the path of its own certificate.
	File string

	dir         string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority returns an authority that writes its PEM files into dir.
func NewAuthority(dir string) (*Authority, error) {
	a := &Authority{dir: dir, certificate: template("authority")}
	a.certificate.IsCA, a.certificate.BasicConstraintsValid = true, true
	a.certificate.KeyUsage = x509.KeyUsageCertSign
	var err error
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	a.File, err = a.sign(a.certificate, a.key)
	return a, err
}

// Issue returns the files of a certificate for servers and clients alike.
func (a *Authority) Issue(commonName string) (certificateFile, keyFile string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	leaf := template(commonName)
	leaf.DNSNames, leaf.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1)}
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	if certificateFile, err = a.sign(leaf, key); err != nil {
		return "", "", err
	}
	keyFile = filepath.Join(a.dir, commonName+".key")
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return certificateFile, keyFile, errors.Join(err, writePEM(keyFile, "PRIVATE KEY", der))
}

func template(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: commonName},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
}

func (a *Authority) sign(certificate *x509.Certificate, key *ecdsa.PrivateKey) (file string, err error) {
	der, err := x509.CreateCertificate(rand.Reader, certificate, a.certificate, key.Public(), a.key)
	if err != nil {
		return "", err
	}
	file = filepath.Join(a.dir, certificate.Subject.CommonName+".pem")
	return file, writePEM(file, "CERTIFICATE", der)
}

func writePEM(file, kind string, der []byte) error {
	return os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
