package link

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/routing/link/shm"
)

// Every release has this handshake and greeting, so that any two can tell each other
// their versions. If a test here fails, mend the code.

const serial = "\x02\x01\x00\x00\x00\x00\x00\x00"

var noOffer = strings.Repeat("\x00", 35)

func TestTheGreetingIsFrozen(t *testing.T) {
	const own = string(rune(Version))
	for purpose, want := range map[Purpose]struct{ greeting, answer string }{
		Member:  {own + "\x01" + serial + noOffer, own + "\x00"},
		Query:   {own + "\x02" + serial, own},
		Probe:   {own + "\x03" + serial, own},
		observe: {own + "\x04" + serial, own},
	} {
		said := &recording{Reader: strings.NewReader(want.answer)}
		dialler := &Conn{Stream: said, Purpose: purpose, Serial: 0x102}
		if _, err := dialler.greet(t.Context(), shmPolicy{}); err != nil || said.String() != want.greeting {
			t.Errorf("the dialler says %x, want %x (%v)", said.String(), want.greeting, err)
		}
		// Any other release gets the same answer, and so can name both versions.
		for _, version := range []string{"\x01", own, "\x7f"} {
			heard := strings.NewReader(version + want.greeting[1:])
			said = &recording{Reader: heard}
			c := &Conn{Stream: said}
			_, err := c.awaitGreeting(t.Context(), shmPolicy{})
			if err != nil || said.String() != want.answer || heard.Len() > 0 || c.Purpose != purpose || c.Serial != 0x102 {
				t.Errorf("version %x is answered with %x, want %x (%v)", version, said.String(), want.answer, err)
			}
		}
	}
}

func TestTheRestOfTheHandshakeIsFrozen(t *testing.T) {
	if got := endpoint(t, "token").identity.tls.NextProtos; !slices.Equal(got, []string{"phx"}) {
		t.Errorf("the ALPN is %q", got)
	}
	if got := idOf(make([]byte, ed25519.PublicKeySize)).String(); got != "66687aadf862bd776c8fc18b8e9f8e20" {
		t.Errorf("the key of zeros has the identity %s", got)
	}
	ticket := strings.Repeat("t", 32)
	p := proposal{need: Optional, offer: &shm.Offer{Ticket: shm.Ticket([]byte(ticket))}}
	if got := p.appendTo(nil, &Conn{localPort: 0x102}); string(got) != "\x01"+ticket+"\x02\x01" {
		t.Errorf("a proposal is %x", got)
	}
	if got := []byte{verdictStay, verdictMove, verdictRefuse}; !bytes.Equal(got, []byte{0, 1, 2}) {
		t.Errorf("the verdicts are %v", got)
	}
	said := &recording{Reader: io.MultiReader()}
	(&Conn{Stream: said, Purpose: observe, Remote: netip.MustParseAddrPort("127.0.0.1:258")}).answerProbe(t.Context())
	if said.String() != "\x06\x7f\x00\x00\x01\x02\x01" {
		t.Errorf("an observed address is %x", said.String())
	}
}

func TestANodeOfAnotherVersionIsToldWhatToUpgrade(t *testing.T) {
	for version, older := range map[byte]string{1: "that node", Version + 1: "this node"} {
		dialler := &Conn{Stream: &recording{Reader: bytes.NewReader([]byte{version})}, Purpose: Member}
		_, err := dialler.greet(t.Context(), shmPolicy{})
		want := fmt.Sprintf("version %d and this node %d: upgrade phx on %s", version, Version, older)
		if !errors.Is(err, VersionError(version)) || Unanswered(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
