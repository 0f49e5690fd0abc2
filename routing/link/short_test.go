package link

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/peer"
)

// noNetwork opens nothing, even if a check is missing.
type noNetwork struct{}

func (noNetwork) Listen(string) (net.Listener, error) { return nil, errors.ErrUnsupported }

func (noNetwork) Dial(context.Context, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

func TestShortTokenStaysOnLoopback(t *testing.T) {
	const far = "192.0.2.1:7470"
	for secret, short := range map[string]bool{"a": true, "fifteen letters": true, "ääääääää": true, "sixteen  letters": false} {
		e, err := New(Config{Token: secret})
		if err != nil {
			t.Fatal(err)
		}
		e.transports = []transport{&tcpTransport{network: noNetwork{}}}
		_, dialled := e.Dial(t.Context(), peer.ID{}, []string{far}, Query)
		for what, err := range map[string]error{
			"the default": e.Listen("", nil), "a port": e.Listen(":0", nil), "IPv6": e.Listen("[::]:0", nil),
			"an address": e.Listen(far, nil), "a forwarded port": e.Listen("127.0.0.1:0", []string{far}), "a dial": dialled,
		} {
			if errors.Is(err, token.ErrShort) != short {
				t.Errorf("%q, %s: %v", secret, what, err)
			}
		}
		for _, near := range []string{"127.0.0.2:0", "[::1]:0", "localhost"} {
			if err := e.Listen(near, nil); !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%q, %s: %v", secret, near, err)
			}
		}
	}
}
