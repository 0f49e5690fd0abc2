package link

import (
	"context"
	"io"
	"net/netip"

	"github.com/phx-grid/phx/routing/peer"
)

// Observe asks the node at addrs where this endpoint's UDP packets seem to come
// from. Behind a NAT that is the mapping of its port, which others may dial.
func (e *Endpoint) Observe(ctx context.Context, want peer.ID, addrs []string) (seen netip.AddrPort, err error) {
	conn, err := e.DialOver(ctx, QUIC, want, addrs, observe)
	if err != nil {
		return seen, err
	}
	defer conn.Close()
	err = closeOnFailure(ctx, conn, func() error {
		var length [1]byte
		if _, err := io.ReadFull(conn, length[:]); err != nil {
			return err
		}
		addr := make([]byte, length[0])
		if _, err := io.ReadFull(conn, addr); err != nil {
			return err
		}
		return seen.UnmarshalBinary(addr)
	})
	return seen, err
}

// answerProbe serves the links that are no use to the layers above. The dialler
// hangs up first, as closing here could discard the answer.
func (c *Conn) answerProbe(ctx context.Context) {
	defer c.Close()
	_ = closeOnFailure(ctx, c, func() error { // a failure is the dialler's to notice
		if c.Purpose == observe {
			addr, err := c.Remote.MarshalBinary()
			if err != nil {
				return err
			}
			if err := c.writeAndFlush(append([]byte{byte(len(addr))}, addr...)...); err != nil {
				return err
			}
		}
		_, err := c.Read(make([]byte, 1))
		return err
	})
}
