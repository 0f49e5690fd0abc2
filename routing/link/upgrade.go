package link

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/phx-grid/phx/routing/link/shm"
)

// A link between members moves to shared memory if it can. That takes the place of
// its greeting's last step, so both ends have shown the token by then: the dialler
// adds a proposal, and the other end answers with a verdict.
//
// In a large cluster most links carry only routes, which are not worth the memory. There
// the verdict is that the link could move, and traffic that comes to need it dials again.
const (
	// A proposal is its [Need], or 0 if it has no ticket; the ticket; and the dialler's port.
	proposalBytes = 1 + len(shm.Ticket{}) + 2

	verdictStay, verdictMove, verdictRefuse, verdictLater byte = 0, 1, 2, 3
)

// Need is how much a member's link needs shared memory.
type Need byte

// The needs.
const (
	Optional Need = iota + 1 // the link moves unless the cluster is large
	Wanted                   // it moves if it can
	Required                 // the dial fails unless it moves
)

var errOnlyShared = errors.New("one end allows only shm links, which take one user on one Linux host: add tcp to --links")

// shmPolicy says whether an endpoint uses shared memory.
type shmPolicy struct {
	// need is 0 if it does not, and Required if it has TCP only to set shared memory up.
	need Need
	// large is [Config.Large].
	large func() bool
}

// proposal is the dialler's side. Its offer is nil if it has none to make.
type proposal struct {
	need  Need
	offer *shm.Offer
}

func (s shmPolicy) propose() proposal {
	p := proposal{need: s.need}
	if s.need != 0 {
		p.offer, _ = shm.NewOffer() // without one, the link stays as it is
	}
	return p
}

func (p proposal) withdraw() {
	if p.offer != nil {
		p.offer.Close()
	}
}

func (p proposal) appendTo(b []byte, c *Conn) []byte {
	if p.offer == nil {
		return append(b, make([]byte, proposalBytes)...)
	}
	return binary.LittleEndian.AppendUint16(append(append(b, byte(p.need)), p.offer.Ticket[:]...), c.localPort)
}

// conclude reads the verdict, and returns the pipe if the link is to move.
func (p proposal) conclude(c *Conn) (*shm.Pipe, error) {
	var verdict [1]byte
	if _, err := io.ReadFull(c, verdict[:]); err != nil {
		return nil, noAnswerError{{kind: c.Kind, err: err}}
	}
	if verdict[0] == verdictMove && p.offer != nil {
		if pipe, err := p.offer.Accept(); err == nil {
			return pipe, nil
		}
	}
	if p.need == Required || verdict[0] == verdictRefuse {
		return nil, errOnlyShared
	}
	c.Shareable.Store(verdict[0] == verdictLater && p.offer != nil)
	return nil, nil
}

// decide answers a proposal, and returns the pipe if the link is to move.
func (s shmPolicy) decide(ctx context.Context, c *Conn) (*shm.Pipe, error) {
	var b [proposalBytes]byte
	if _, err := io.ReadFull(c, b[:]); err != nil {
		return nil, err
	}
	ticket, port := shm.Ticket(b[1:]), binary.LittleEndian.Uint16(b[proposalBytes-2:])
	need := max(s.need, Need(b[0]))
	var pipe *shm.Pipe
	// Whoever has led the link through a proxy means it to go that way.
	if s.need != 0 && b[0] != 0 && port == c.Remote.Port() {
		if need != Optional || s.large == nil || !s.large() {
			pipe, _ = shm.Redeem(ticket) // it fails for every peer on another host
		} else if shm.Redeemable(ticket) {
			c.Shareable.Store(true)
			return nil, c.writeAndFlush(verdictLater)
		}
	}
	switch {
	case pipe != nil:
		_ = c.writeAndFlush(verdictMove) // if that is lost, the pipe is not accepted
		if pipe.Accepted(ctx) {
			return pipe, nil
		}
	case need != Required:
		return nil, c.writeAndFlush(verdictStay)
	case c.writeAndFlush(verdictRefuse) == nil:
		_, _ = io.Copy(io.Discard, c) // closing first could discard the verdict
	}
	if need == Required {
		return nil, errOnlyShared
	}
	return nil, nil
}

// upgrade gives a member's link its final form. pipe may be nil.
func (c *Conn) upgrade(pipe *shm.Pipe) {
	if pipe != nil {
		c.Close()
		c.Kind, c.Direct = SHM, pipe
	} else if s, ok := c.Stream.(*tcpStream); ok {
		c.Direct = s.direct()
	}
	if c.Direct != nil {
		c.Stream = c.Direct
	}
}
