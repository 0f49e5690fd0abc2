package dht

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/multiformats/go-multiaddr"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/link"
)

// maxRecordAddrs keeps a record well inside the 8 KiB that the DHT allows.
const maxRecordAddrs = 16

// record is a node's entry under its cluster's key.
type record struct {
	link.Contact
	// present means that the node is connected to a rendezvous, as running members
	// are. It is only a hint, but unlike a time stamp it needs no clocks to agree.
	present bool
}

// keys are derived from a token and a cluster's name.
type keys struct {
	// lookup is the DHT key. It gives away neither the token nor the name.
	lookup []byte
	// Whoever sees the lookup key can announce under it. Sealing keeps them from
	// having members dial addresses of their choice.
	sealer cipher.AEAD
}

func deriveKeys(token, name string) (keys, error) {
	if name == "" {
		return keys{}, errors.New("the cluster has no name to find it by")
	}
	const size = 32
	secret, err := hkdf.Key(sha256.New, []byte(token), nil, "phx rendezvous 1 "+name, 2*size)
	if err != nil {
		return keys{}, fmt.Errorf("derive the cluster's key: %w", err)
	}
	block, _ := aes.NewCipher(secret[size:]) // it fails only for a key of the wrong size
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	return keys{secret[:size], sealer}, err
}

func encodeContact(c link.Contact) []byte {
	var w wire.Writer
	w.Peer(c.ID)
	w.Word(c.Host)
	w.Uint(uint64(c.LoopbackPort))
	w.Texts(c.Addrs[:min(len(c.Addrs), maxRecordAddrs)])
	return w
}

// seal wraps an encoded contact as an address, which is all that a provider
// record can hold. A bare path is one that libp2p never dials or resolves.
func (k keys) seal(contact []byte) (multiaddr.Multiaddr, error) {
	sealed := k.sealer.Seal(nil, nil, contact, nil)
	return multiaddr.NewMultiaddr("/http-path/" + base64.RawURLEncoding.EncodeToString(sealed))
}

// open returns false for anything that a member of this cluster did not seal.
func (k keys) open(addr multiaddr.Multiaddr) (link.Contact, bool) {
	text, err := addr.ValueForProtocol(multiaddr.P_HTTP_PATH)
	if err != nil {
		return link.Contact{}, false
	}
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return link.Contact{}, false
	}
	plain, err := k.sealer.Open(nil, nil, sealed, nil)
	if err != nil {
		return link.Contact{}, false
	}
	r := wire.NewReader(plain)
	c := link.Contact{ID: r.Peer(), Host: r.Word(), LoopbackPort: uint16(r.Uint()), Addrs: r.Texts()}
	return c, r.Err() == nil // a later release may add fields
}
