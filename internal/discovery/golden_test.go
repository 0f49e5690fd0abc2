package discovery

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
)

// These bytes are version 1 of the protocol, which released nodes speak. If a test
// here fails, mend the code: docs/architecture.md says how the protocol may change.

func TestACardIsFrozenAndMayGainFields(t *testing.T) {
	const golden = "\x02\x00\x00\x00\x00\x00\x00\x00\x01\x04name\x08" + // edition, leaving, name, workers
		"\x03\x06os/cpu\x03job\x01\x01k\x01v" + // role, platform, scope, labels
		"\x04\x00\x00\x00\x00\x00\x00\x00\x05\x01\x03a:1" // host, loopback port, addresses
	c := card{
		edition: 2, leaving: true, name: "name", workers: 8,
		traits:  Traits{Role: Child, Platform: "os/cpu", Scope: "job", Labels: map[string]string{"k": "v"}},
		contact: link.Contact{ID: peer.ID{1}, Host: 4, LoopbackPort: 5, Addrs: []string{"a:1"}},
	}
	if got := c.encode(); string(got) != golden {
		t.Errorf("the card is\n%x, want\n%x", got, golden)
	}
	if got, err := decodeCard(c.contact.ID, []byte(golden+"more")); err != nil || !reflect.DeepEqual(got, c) {
		t.Errorf("with another field it reads as %+v (%v)", got, err)
	}
}

func TestTheNumbersAreFrozen(t *testing.T) {
	got := fmt.Sprintf("roles %d, datagrams %d, gossip %d at %v",
		[]Role{Library, Host, Guest, Child}, []byte{datagramPacket, datagramRequest, datagramReply}, gossipVersion, dummyAddr)
	if want := "roles [0 1 2 3], datagrams [1 2 3], gossip 2 at 127.0.0.1:1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
