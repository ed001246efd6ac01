package config

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/varve-io/varve/netcore/transport"
)

// readAuth reads "transport.auth". No message here may quote a secret.
func readAuth(v value, auth *transport.Auth) {
	v.get("usrpwd", "user").text(&auth.User)
	v.get("usrpwd", "password").text(&auth.Password)
	parsed(v.get("usrpwd", "dictionary_file"), &auth.Users, fromFile(parseUsers))

	keys := v.get("pubkey")
	keys.noEffect("key_size")
	var public []*rsa.PublicKey
	readKey(keys, "private_key", &auth.PrivateKey, parsePrivateKey)
	readKey(keys, "public_key", &public, parsePublicKeys)
	if public != nil && (auth.PrivateKey == nil || !auth.PrivateKey.PublicKey.Equal(public[0])) {
		keys.fail("the public key needs the private key that belongs to it")
	}
	if !parsed(keys.get("known_keys_file"), &auth.KnownKeys, fromFile(parsePublicKeys)) && auth.PrivateKey != nil {
		keys.hint("no known_keys_file is given, so no other node can connect to this one")
	}
}

// readKey reads a key that is given as text or as a file.
func readKey[T any](v value, name string, dst *T, parse func(string) (T, error)) {
	text, file := v.get(name+"_pem"), v.get(name+"_file")
	if parsed(text, dst, parse) && file.isSet() {
		file.fail("%s_pem is set too: give only one of them", name)
	}
	parsed(file, dst, fromFile(parse))
}

// fromFile turns a parser of text into one of a file's name.
func fromFile[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(path string) (result T, err error) {
		text, err := os.ReadFile(path)
		if err != nil {
			return result, err
		}
		if result, err = parse(strings.TrimPrefix(string(text), "\ufeff")); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
		return result, err
	}
}

func parseUsers(text string) (map[string]string, error) {
	users := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		user, password, _ := strings.Cut(line, ":")
		if user, password = strings.TrimSpace(user), strings.TrimSpace(password); user == "" || password == "" {
			return nil, fmt.Errorf("line %d: want user:password", i+1)
		}
		if earlier, repeated := users[user]; repeated && earlier != password {
			return nil, fmt.Errorf("line %d: user %q already has another password", i+1, user)
		}
		users[user] = password
	}
	return users, nil
}

func parsePrivateKey(text string) (*rsa.PrivateKey, error) {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if block.Type == "RSA PRIVATE KEY" {
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		}
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := key.(*rsa.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("want an unencrypted RSA private key in PEM form")
}

func parsePublicKeys(text string) (keys []*rsa.PublicKey, err error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKCS1PublicKey(block.Bytes)
		if err != nil {
			general, _ := x509.ParsePKIXPublicKey(block.Bytes)
			if key, _ = general.(*rsa.PublicKey); key == nil {
				return nil, fmt.Errorf("entry %d is not an RSA public key", len(keys)+1)
			}
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("want RSA public keys in PEM form")
	}
	return keys, nil
}
