// Package link makes authenticated byte streams between two nodes, over
// TCP with TLS or over QUIC, on one port number. A link between two members on
// one host can move to shared memory (upgrade.go).
//
// Both ends prove that they hold the cluster's token, and each learns the
// other's identity. The package knows nothing of what the streams carry.
package link

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/phx-grid/phx/routing/peer"
)

// Version is that of everything that nodes say to each other. docs/internals/architecture.md
// has the rules for changing it.
const Version = 2

// VersionError is the version of a node that has answered, and does not speak [Version].
type VersionError byte

func (v VersionError) Error() string {
	older := "that node"
	if v > Version {
		older = "this node"
	}
	return fmt.Sprintf("it speaks protocol version %d and this node %d: upgrade phx on %s, so that both run the same release", byte(v), Version, older)
}

// OtherVersion reports whether a dial failed with a [VersionError].
func OtherVersion(err error) bool { return errors.As(err, new(VersionError)) }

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
	// Shareable is set if the link has stayed as it is, but another dial could have shared memory.
	Shareable atomic.Bool

	localPort uint16
}

// Direct is a [Stream] whose calls do not wait, so that any goroutine can use it in
// passing. Read returns 0 and no error if nothing has come. Write takes all, and
// Flush keeps what finds no room for the next Flush.
//
// Read and Mute are for one goroutine at a time, as are Write, Flush and Send. Close
// is for when all other calls have returned.
type Direct interface {
	Stream
	// Watch calls look at once, and again whenever more may have come since Read last
	// found nothing. It returns look's error, or that of the link.
	Watch(look func() error) error
	// Mute(true) spares the system the waking of Watch, while somebody keeps reading.
	// After Mute(false), the caller must read until it finds nothing.
	Mute(bool)
	// Send is Write and Flush, and reports whether that has kept anything.
	Send(b []byte) (full bool, err error)
	// AwaitRoom returns when it is worth calling Send again.
	AwaitRoom() error
	// Interrupt ends the link, and the calls that wait.
	Interrupt()
}

// Lender is a [Direct] that can be read without a copy.
type Lender interface {
	// Next returns the next bytes, which are mostly those of one Flush, or none.
	// They are valid until the next Next or Read, and a faulty peer can change them.
	Next() ([]byte, error)
}
