package transport

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/hex"
	"math/big"
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/wire"
)

func TestPasswordProofMatchesAStockNode(t *testing.T) {
	const want = "d64250f1041bc5224ebf45cafe3a52f4b9afc84ac6fb85f20cd15ea08711cb5f"
	if got := hex.EncodeToString(passwordProof(12795772374924914324, "secret")); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhoMayConnect(t *testing.T) {
	newKey := func() *rsa.PrivateKey {
		key, err := rsa.GenerateKey(rand.Reader, minOwnKeyBits)
		must.Pass(t, err)
		return key
	}
	routerKey, aliceKey, otherKey := newKey(), newKey(), newKey()
	known := func(key *rsa.PrivateKey) []*rsa.PublicKey { return []*rsa.PublicKey{&key.PublicKey} }
	passwords := Auth{Users: map[string]string{"alice": "secret"}}
	keys := Auth{PrivateKey: routerKey, KnownKeys: known(aliceKey)}
	both := Auth{Users: passwords.Users, PrivateKey: routerKey, KnownKeys: known(aliceKey)}
	alice := Auth{User: "alice", Password: "secret"}
	borrowed := &rsa.PrivateKey{PublicKey: aliceKey.PublicKey, D: otherKey.D, Primes: otherKey.Primes}

	for name, c := range map[string]struct {
		router, client Auth
		admitted       bool
	}{
		"right password":        {passwords, alice, true},
		"wrong password":        {passwords, Auth{User: "alice", Password: "guess"}, false},
		"unknown user":          {passwords, Auth{User: "bob", Password: "secret"}, false},
		"no password":           {passwords, Auth{}, false},
		"empty dictionary":      {Auth{Users: map[string]string{}}, Auth{}, false},
		"login but no users":    {alice, Auth{}, false},
		"password is not asked": {Auth{}, alice, false},
		"known key":             {keys, Auth{PrivateKey: aliceKey, KnownKeys: known(routerKey)}, true},
		"unknown key":           {keys, Auth{PrivateKey: otherKey}, false},
		"only the public half":  {keys, Auth{PrivateKey: borrowed}, false},
		"no key":                {keys, Auth{}, false},
		"no known keys":         {Auth{PrivateKey: routerKey}, Auth{PrivateKey: aliceKey}, false},
		"unknown router":        {keys, Auth{PrivateKey: aliceKey, KnownKeys: known(otherKey)}, false},
		"both":                  {both, Auth{User: "alice", Password: "secret", PrivateKey: aliceKey}, true},
		"one of both":           {both, alice, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			router := n.node("router", wire.Router, func(config *Config) { config.Auth = c.router })
			err := n.node("", wire.Client, func(config *Config) { config.Auth = c.client }).tryDial("router")
			_, opened, _ := router.seen()
			if (err == nil) != c.admitted || (len(opened) == 1) != c.admitted || c.admitted && opened[0].Peer().User != c.client.User {
				t.Errorf("%s: %v, with %d sessions", name, err, len(opened))
			}
		})
	}
}

func TestTheSizeOfAnotherNodesKeyIsBounded(t *testing.T) {
	for bits, taken := range map[uint]bool{minKeyBits - 1: false, minKeyBits: true, maxKeyBits: true, maxKeyBits + 1: false} {
		key := &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), bits-1), E: 65537}
		if _, _, err := decodeKey(appendKey(nil, key)); (err == nil) != taken {
			t.Errorf("%d bits: %v", bits, err)
		}
	}
}
