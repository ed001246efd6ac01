package transport

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha3"
	"encoding/binary"
	"errors"
	"hash"
	"slices"

	"github.com/varve-io/varve/netcore/wire"
)

// The numbers of the methods inside the authentication extension.
const (
	methodPublicKey = 1
	methodPassword  = 2
)

// Auth holds what a node proves when it dials, and what it demands of those who
// dial it. A node that is set up for a method demands it in both roles: with a
// User but no Users, it accepts nobody.
type Auth struct {
	User, Password string
	// Users maps each name that may connect to its password.
	Users map[string]string

	PrivateKey *rsa.PrivateKey
	// KnownKeys may connect. If there are any, they are also the only ones
	// that this node dials.
	KnownKeys []*rsa.PublicKey
}

func (a *Auth) usesPasswords() bool { return a.User != "" || a.Users != nil }

func (a *Auth) knows(key *rsa.PublicKey) bool {
	return slices.ContainsFunc(a.KnownKeys, func(known *rsa.PublicKey) bool { return known.Equal(key) })
}

// credentials runs the exchanges that ride on one handshake: password, public
// key, and the key that ties the links of a multilink session together. The
// dialer calls offer, answer and confirm; the listener challenge and verify.
type credentials struct {
	auth *Auth
	// key and multilink are nil unless in use.
	key, multilink *keyExchange
	nonce          uint64
}

func (m *Manager) newCredentials() *credentials {
	auth := &m.config.Auth
	return &credentials{auth: auth, key: newKeyExchange(auth.PrivateKey), multilink: newKeyExchange(m.multilinkKey)}
}

func (c *credentials) offer(syn *wire.Init) {
	var methods wire.Extensions
	if c.key != nil {
		methods = methods.AppendBytes(methodPublicKey, c.key.offer())
	}
	if c.auth.User != "" {
		methods = methods.AppendFlag(methodPassword)
	}
	if syn.Auth = methods.Chain(); c.multilink != nil {
		syn.Multilink = c.multilink.offer()
	}
}

func (c *credentials) challenge(syn, ack *wire.Init) (err error) {
	offered, methods := wire.Extensions(syn.Auth), wire.Extensions(nil)
	if c.key != nil {
		offer, ok := offered.Bytes(methodPublicKey)
		if !ok {
			return errors.New("it offered no public key")
		}
		challenge, err := c.key.challenge(offer)
		if err != nil {
			return err
		}
		if !c.auth.knows(c.key.theirs) {
			return errors.New("its public key is not among the known keys")
		}
		methods = methods.AppendBytes(methodPublicKey, challenge)
	}
	if c.auth.usesPasswords() {
		if !offered.Flag(methodPassword) {
			return errors.New("it offered no user and password")
		}
		var random [8]byte
		_, _ = rand.Read(random[:]) // documented never to fail
		c.nonce = binary.LittleEndian.Uint64(random[:])
		methods = methods.AppendUint(methodPassword, c.nonce)
	}
	if ack.Auth = methods.Chain(); syn.Multilink == nil {
		c.multilink = nil
	} else if c.multilink != nil {
		ack.Multilink, err = c.multilink.challenge(syn.Multilink)
	}
	return err
}

func (c *credentials) answer(ack *wire.Init, open *wire.Open) (err error) {
	asked, methods := wire.Extensions(ack.Auth), wire.Extensions(nil)
	if c.key != nil {
		challenge, ok := asked.Bytes(methodPublicKey)
		if !ok {
			return errors.New("this node has a public key, but the other side does not use them")
		}
		answer, err := c.key.answer(challenge)
		if err != nil {
			return err
		}
		if len(c.auth.KnownKeys) > 0 && !c.auth.knows(c.key.theirs) {
			return errors.New("its public key is not among the known keys")
		}
		methods = methods.AppendBytes(methodPublicKey, answer)
	}
	if c.auth.User != "" {
		nonce, ok := asked.Uint(methodPassword)
		if !ok {
			return errors.New("this node has a user and password, but the other side does not ask for them")
		}
		login := wire.AppendBytes(wire.AppendBytes(nil, c.auth.User), passwordProof(nonce, c.auth.Password))
		methods = methods.AppendBytes(methodPassword, login)
	}
	if open.Auth = methods.Chain(); ack.Multilink == nil {
		c.multilink = nil
	} else if c.multilink != nil {
		open.Multilink, err = c.multilink.answer(ack.Multilink)
	}
	return err
}

// verify returns the user's name, if passwords are in use.
func (c *credentials) verify(open, confirmation *wire.Open) (user string, err error) {
	given, methods := wire.Extensions(open.Auth), wire.Extensions(nil)
	if c.key != nil {
		if answer, _ := given.Bytes(methodPublicKey); !c.key.verify(answer) {
			return "", errors.New("it does not hold the private half of its key")
		}
		methods = methods.AppendFlag(methodPublicKey)
	}
	if c.auth.usesPasswords() {
		login, _ := given.Bytes(methodPassword)
		name, rest, _ := wire.Bytes(login)
		proof, _, _ := wire.Bytes(rest)
		password, known := c.auth.Users[string(name)]
		if !hmac.Equal(proof, passwordProof(c.nonce, password)) || !known {
			return "", errors.New("wrong user or password")
		}
		user, methods = string(name), methods.AppendFlag(methodPassword)
	}
	if c.multilink != nil && !c.multilink.verify(open.Multilink) {
		return "", errors.New("it does not hold the private half of its multilink key")
	}
	confirmation.Auth, confirmation.MultilinkOK = methods.Chain(), c.multilink != nil
	return user, nil
}

func (c *credentials) confirm(confirmation *wire.Open) error {
	accepted := wire.Extensions(confirmation.Auth)
	if c.key != nil && !accepted.Flag(methodPublicKey) || c.auth.User != "" && !accepted.Flag(methodPassword) {
		return errors.New("it did not confirm this node's credentials")
	}
	if !confirmation.MultilinkOK {
		c.multilink = nil
	}
	return nil
}

// multilinkKey returns the other side's, or nothing without multilink.
func (c *credentials) multilinkKey() string {
	if c.multilink == nil {
		return ""
	}
	return string(appendKey(nil, c.multilink.theirs))
}

func passwordProof(nonce uint64, password string) []byte {
	mac := hmac.New(func() hash.Hash { return sha3.New256() }, binary.LittleEndian.AppendUint64(nil, nonce))
	mac.Write([]byte(password))
	return mac.Sum(nil)
}
