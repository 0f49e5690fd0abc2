package shared

import (
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

type kind byte

// These go to a page's ID. Those of one process arrive in order, however the home moves.
const (
	kindRead    kind = iota // asks for a reader's copy, and gives up any earlier one
	kindWrite               // likewise, for the owner's copy
	kindRelease             // gives a copy up, with its data if it is the owner's; or withdraws a request
	kindMissing             // answers the recall of a copy that is not there

	// The rest go to a process. One from a page's new home may overtake one from the old.

	kindGrant    // brings a copy; no data stands for zeros
	kindRefuse   // says that the page is lost
	kindRecall   // asks for a release
	kindSurvey   // from the new home of pages whose home has crashed, with their IDs as its data
	kindOffer    // answers a survey with an owner's copy
	kindSurveyed // follows the last offer
	kindFlushed  // from a leaver, once the homes have received all its releases
)

type message struct {
	kind kind
	page vnode.ID
	// serial is the number that a process gave its request, and names the copy from then on.
	serial uint64
	// epoch is in a grant, and counts how often the home has handed pages on; see [lease].
	epoch uint64
	data  []byte
}

// sendFunc is how a state machine sends. It must not block, and may keep the data.
type sendFunc func(to vnode.ID, m message)

func (m message) appendTo(b []byte) []byte {
	return append(wire.Writer(append(b, byte(m.kind))).With(uint64(m.page)).With(m.serial).With(m.epoch), m.data...)
}

// decode returns a message whose data is a part of b.
func decode(b []byte, pageBytes int) (message, error) {
	r := wire.NewReader(b)
	m := message{kind(r.Byte()), vnode.ID(r.Uint()), r.Uint(), r.Uint(), r.Rest()}
	if m.kind > kindFlushed || m.kind != kindSurvey && len(m.data) != 0 && len(m.data) != pageBytes {
		r.Fail()
	}
	return m, r.Err()
}
