// Package link makes authenticated byte streams between two nodes, over
// TCP with TLS or over QUIC, on one port number. A link between two members on
// one host then moves to shared memory (share.go).
//
// Both ends prove that they hold the cluster's token, and each learns the
// other's identity. The package knows nothing of what the streams carry.
package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/shm"
)

// Version is that of everything said on a link. Both ends must have the same.
const Version = 1

// Kind is a way to carry a link.
type Kind string

// The kinds of link.
const (
	SHM  Kind = "shm"
	TCP  Kind = "tcp"
	QUIC Kind = "quic"
)

// kinds is in order of preference: TCP moves several times more bytes a second.
var kinds = []Kind{SHM, TCP, QUIC}

// Better reports whether k is preferred to other.
func (k Kind) Better(other Kind) bool { return slices.Index(kinds, k) < slices.Index(kinds, other) }

// parseKinds returns the named kinds in order of preference, or all for none.
func parseKinds(names []string) ([]Kind, error) {
	for _, name := range names {
		if !slices.Contains(kinds, Kind(name)) {
			return nil, fmt.Errorf("%q is not a kind of link: choose from shm, tcp and quic", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(k Kind) bool {
		return len(names) > 0 && !slices.Contains(names, string(k))
	}), nil
}

// Purpose is what the dialler wants a link for.
type Purpose byte

// The purposes of a link.
const (
	Member  Purpose = iota + 1 // to be a neighbour in the overlay
	Query                      // one request and its answer
	Probe                      // to see whether it can be made
	observe                    // to be told the address that it comes from
)

// Stream is an ordered, reliable, private stream of bytes in each direction.
// One goroutine may read while another writes and flushes.
type Stream interface {
	io.Reader
	// Write may keep its bytes back until Flush.
	io.Writer
	Flush() error
	// Close ends both directions at once, and may discard what the peer has not
	// yet read. It may be called at any time, and more than once.
	io.Closer
}

// Conn is an established link.
type Conn struct {
	Stream
	// Direct is set on the links of a node that listens to other members, where the
	// system allows. Stream is then the same, and goes by its rules.
	Direct  Direct
	Peer    peer.ID
	Kind    Kind
	Purpose Purpose
	// Remote is the other end's address, as this end sees it.
	Remote netip.AddrPort
	// Dialled is true at the end that dialled.
	Dialled bool
	// Serial is higher for a link that the same dialler has made later.
	Serial uint64

	localPort uint16
}

// The greeting follows the TLS handshake: the dialler sends its version, purpose
// and serial, and the other end answers with its version. A dialler races several
// handshakes and greets only on the winner, so the rest never become links.

// greet returns a pipe if the link is to move there.
func (c *Conn) greet(ctx context.Context, s sharing) (pipe *shm.Pipe, err error) {
	greeting := binary.LittleEndian.AppendUint64([]byte{Version, byte(c.Purpose)}, c.Serial)
	var p proposal
	if c.Purpose == Member {
		p = s.propose()
		defer p.withdraw()
		greeting = p.appendTo(greeting, c)
	}
	err = within(ctx, c, func() (err error) {
		if err := c.say(greeting...); err != nil {
			return silence{{kind: c.Kind, err: err}}
		}
		var answer [1]byte
		if _, err := io.ReadFull(c, answer[:]); err != nil {
			return silence{{kind: c.Kind, err: err}} // as when a full lobby has dismissed it
		}
		if answer[0] != Version {
			return fmt.Errorf("it speaks protocol version %d and this node %d: run the same release of phx on both", answer[0], Version)
		}
		if c.Purpose == Member {
			pipe, err = p.conclude(c)
		}
		return err
	})
	return unlessFailed(pipe, err)
}

func (c *Conn) awaitGreeting(ctx context.Context, s sharing) (pipe *shm.Pipe, err error) {
	err = within(ctx, c, func() error {
		var greeting [2 + 8]byte
		if _, err := io.ReadFull(c, greeting[:1]); err != nil {
			return err
		}
		if err := c.say(Version); err != nil {
			return err
		}
		if greeting[0] != Version {
			// Closing first could discard the answer that explains the refusal.
			_, _ = io.Copy(io.Discard, c)
			return errors.New("another protocol version")
		}
		_, err := io.ReadFull(c, greeting[1:])
		c.Purpose, c.Serial = Purpose(greeting[1]), binary.LittleEndian.Uint64(greeting[2:])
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

func (c *Conn) say(b ...byte) error {
	if _, err := c.Write(b); err != nil {
		return err
	}
	return c.Flush()
}

// within runs f, and closes c if f fails or ctx ends first.
func within(ctx context.Context, c io.Closer, f func() error) error {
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
