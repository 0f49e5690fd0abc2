package link

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// ErrToken reports that a node answered, but belongs to another cluster.
var ErrToken = errors.New("it has another token")

// identity is a fresh key, certified by an authority that anybody who has the
// token can derive.
type identity struct {
	id peer.ID
	// tls serves both ends of a handshake.
	tls *tls.Config
}

func newIdentity(token string) (*identity, error) {
	if token == "" {
		return nil, errors.New("the cluster token is empty")
	}
	seed, err := hkdf.Key(sha256.New, []byte(token), nil, "phx certificate authority", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the cluster's key: %w", err)
	}
	authority := ed25519.NewKeyFromSeed(seed)

	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the node's key: %w", err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, authority)
	if err != nil {
		return nil, fmt.Errorf("certify the node's key: %w", err)
	}
	return &identity{id: idOf(public), tls: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{"phx"},
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		// The usual check is of host names and dates, and a node has no name and
		// may have a wrong clock. VerifyConnection takes its place at both ends.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection:   certifiedBy(authority.Public().(ed25519.PublicKey)),

		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

func certifiedBy(authority ed25519.PublicKey) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("it has no certificate")
		}
		cert := state.PeerCertificates[0]
		if _, ok := cert.PublicKey.(ed25519.PublicKey); !ok || state.NegotiatedProtocol != "phx" {
			return errors.New("it is not a phx node")
		}
		if !ed25519.Verify(authority, cert.RawTBSCertificate, cert.Signature) {
			return ErrToken
		}
		return nil
	}
}

// peerOf returns who is at the other end of a verified handshake.
func peerOf(state tls.ConnectionState) peer.ID {
	return idOf(state.PeerCertificates[0].PublicKey.(ed25519.PublicKey))
}

func idOf(key ed25519.PublicKey) peer.ID {
	sum := sha256.Sum256(key)
	return peer.ID(sum[:len(peer.ID{})])
}
