package link

import (
	"context"
	"encoding/binary"
	"io"
	"net/netip"

	"github.com/phx-grid/phx/routing/link/shm"
	"github.com/phx-grid/phx/routing/peer"
)

// The greeting follows the TLS handshake, and has this form in every version. The
// dialler sends its highest version, its purpose and its serial. The other end answers
// with the version to speak, and a dialler that cannot hangs up. A dialler races
// several handshakes and greets only on the winner, so the rest never become links.

// greet returns a pipe if the link is to move there.
func (c *Conn) greet(ctx context.Context, s shmPolicy) (pipe *shm.Pipe, err error) {
	greeting := binary.LittleEndian.AppendUint64([]byte{Version, byte(c.Purpose)}, c.Serial)
	var p proposal
	if c.Purpose == Member {
		p = s.propose()
		defer p.withdraw()
		greeting = p.appendTo(greeting, c)
	}
	err = closeOnFailure(ctx, c, func() (err error) {
		if err := c.writeAndFlush(greeting...); err != nil {
			return noAnswerError{{kind: c.Kind, err: err}}
		}
		var answer [1]byte
		if _, err := io.ReadFull(c, answer[:]); err != nil {
			return noAnswerError{{kind: c.Kind, err: err}} // as when it has too many pending handshakes
		}
		if answer[0] != Version {
			return VersionError(answer[0])
		}
		if c.Purpose == Member {
			pipe, err = p.conclude(c)
		}
		return err
	})
	return unlessFailed(pipe, err)
}

func (c *Conn) awaitGreeting(ctx context.Context, s shmPolicy) (pipe *shm.Pipe, err error) {
	err = closeOnFailure(ctx, c, func() error {
		var greeting [2 + 8]byte
		if _, err := io.ReadFull(c, greeting[:]); err != nil {
			return err
		}
		c.Purpose, c.Serial = Purpose(greeting[1]), binary.LittleEndian.Uint64(greeting[2:])
		err := c.writeAndFlush(Version) // there is no other to choose, whatever the dialler's is
		if err == nil && c.Purpose == Member {
			pipe, err = s.decide(ctx, c)
		}
		return err
	})
	return unlessFailed(pipe, err)
}

func unlessFailed(pipe *shm.Pipe, err error) (*shm.Pipe, error) {
	if err != nil && pipe != nil {
		pipe.Close()
		pipe = nil
	}
	return pipe, err
}

func (c *Conn) writeAndFlush(b ...byte) error {
	if _, err := c.Write(b); err != nil {
		return err
	}
	return c.Flush()
}

// closeOnFailure runs f, and closes c if f fails or ctx ends first.
func closeOnFailure(ctx context.Context, c io.Closer, f func() error) error {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	err := f()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
	}
	return err
}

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
