package dht

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"testing"

	"github.com/multiformats/go-multiaddr"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// Released nodes look for these keys and records. If this test fails, mend the code:
// docs/internals/architecture.md says how the protocol may change.
func TestARecordIsFrozenAndMayGainFields(t *testing.T) {
	k, err := deriveKeys("token", "name")
	check(t, err)
	if got := hex.EncodeToString(k.lookup); got != "8e2b2ed31e8e76b873347d138a0b0fb03368703ce19f2a9e9eb95705eadfede2" {
		t.Errorf("the lookup key is %s", got)
	}
	c := link.Contact{ID: peer.ID([]byte("a node's own ID.")), Host: 4, LoopbackPort: 5, Addrs: []string{"a:1"}}
	if got := encodeContact(c); string(got) != "a node's own ID.\x04\x00\x00\x00\x00\x00\x00\x00\x05\x01\x03a:1" {
		t.Errorf("the contact is %x", got)
	}
	// This is that contact and then "more", sealed.
	const sealed = "/http-path/AAECAwQFBgcICQoLeyAUYjo3bb_WLZtZHBZurfUcXI15NuZjv2eA_INkAqYBOm_26wS8m7wy1glcSPz6z0o"
	if got, ok := k.open(multiaddr.StringCast(sealed)); !ok || !reflect.DeepEqual(got, c) {
		t.Errorf("the record opens as %+v (%v)", got, ok)
	}
	if got := serve(t, loopback).host.Mux().Protocols(); !slices.Contains(got, "/phx/kad/1.0.0") {
		t.Errorf("a rendezvous speaks %v", got)
	}
}

func TestANodeFoundsNoClusterBesideOneOfAnotherVersion(t *testing.T) {
	c := serve(t, loopback).cluster("lab")
	start(t, c, "later")
	m, err := newMember(c, discovery.Seeker{
		Token: secret, Logger: slog.New(slog.DiscardHandler),
		Contact: func() link.Contact { return link.Contact{} },
		Members: func() []peer.ID { return nil },
	})
	check(t, err)
	defer m.directory.close()
	m.prober.dial = func(context.Context, peer.ID, []string, link.Purpose) (*link.Conn, error) {
		return nil, link.VersionError(2)
	}
	if err := m.start(t.Context()); !errors.Is(err, link.VersionError(2)) {
		t.Errorf("got %v", err)
	}
}
