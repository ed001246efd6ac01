package transport

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/subtle"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/varve-io/varve/netcore/wire"
)

const (
	challengeSize = 8
	// Another node's key may be as small as the ones that stock nodes make for
	// multilink. Our own must be large enough for crypto/rsa.
	minKeyBits, maxKeyBits = 512, 8192
	minOwnKeyBits          = 1024
	multilinkKeyBits       = 2048
)

// keyExchange proves that a dialer holds an RSA key. The listener encrypts a
// random challenge to that key, and the dialer encrypts it back to the listener's.
type keyExchange struct {
	ours   *rsa.PrivateKey
	theirs *rsa.PublicKey
	secret []byte
}

func newKeyExchange(key *rsa.PrivateKey) *keyExchange {
	if key == nil {
		return nil
	}
	return &keyExchange{ours: key}
}

func (k *keyExchange) offer() []byte { return appendKey(nil, &k.ours.PublicKey) }

func (k *keyExchange) challenge(offer []byte) (challenge []byte, err error) {
	if k.theirs, _, err = decodeKey(offer); err != nil {
		return nil, err
	}
	k.secret = randomBytes(challengeSize)
	return wire.AppendBytes(k.offer(), encrypt(k.theirs, k.secret)), nil
}

func (k *keyExchange) answer(challenge []byte) (answer []byte, err error) {
	if k.theirs, challenge, err = decodeKey(challenge); err != nil {
		return nil, err
	}
	return wire.AppendBytes(nil, encrypt(k.theirs, k.decrypt(challenge))), nil
}

func (k *keyExchange) verify(answer []byte) bool {
	return subtle.ConstantTimeCompare(k.decrypt(answer), k.secret) == 1
}

// decrypt returns random bytes for a bad field, which tells its sender nothing
// about the padding.
func (k *keyExchange) decrypt(field []byte) []byte {
	secret := randomBytes(challengeSize)
	if ciphertext, _, err := wire.Bytes(field); err == nil {
		_ = rsa.DecryptPKCS1v15SessionKey(nil, k.ours, ciphertext, secret) //nolint:staticcheck // the protocol fixes the padding
	}
	return secret
}

// encrypt is PKCS #1 v1.5, written out because crypto/rsa refuses keys under
// 1024 bits.
func encrypt(key *rsa.PublicKey, message []byte) []byte {
	block := randomBytes(key.Size())
	for i := range block {
		for block[i] == 0 {
			block[i] = randomBytes(1)[0]
		}
	}
	start := len(block) - len(message)
	block[0], block[1], block[start-1] = 0, 2, 0
	copy(block[start:], message)
	return new(big.Int).Exp(new(big.Int).SetBytes(block), big.NewInt(int64(key.E)), key.N).FillBytes(block)
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // documented never to fail
	return b
}

// appendKey appends the modulus and the exponent, each little-endian.
func appendKey(b []byte, key *rsa.PublicKey) []byte {
	for _, number := range []*big.Int{key.N, big.NewInt(int64(key.E))} {
		digits := number.Bytes()
		slices.Reverse(digits)
		b = wire.AppendBytes(b, digits)
	}
	return b
}

func decodeKey(b []byte) (key *rsa.PublicKey, rest []byte, err error) {
	var n, e big.Int
	for _, number := range []*big.Int{&n, &e} {
		var digits []byte
		if digits, b, err = wire.Bytes(b); err != nil {
			return nil, nil, err
		}
		digits = slices.Clone(digits)
		slices.Reverse(digits)
		number.SetBytes(digits)
	}
	if n.BitLen() < minKeyBits || n.BitLen() > maxKeyBits {
		return nil, nil, fmt.Errorf("its key has %d bits: want %d to %d", n.BitLen(), minKeyBits, maxKeyBits)
	}
	if e.BitLen() < 2 || e.BitLen() > 31 {
		return nil, nil, errors.New("its key has an unusable exponent")
	}
	return &rsa.PublicKey{N: &n, E: int(e.Int64())}, b, nil
}
