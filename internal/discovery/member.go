package discovery

import (
	"fmt"
	"math"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

// State is where a member stands with the cluster.
type State uint8

// The states of a member. One that is Left or Failed is no longer present. One
// that Failed may have been only cut off, and then comes back.
const (
	Alive   State = iota
	Leaving       // it is handing its work over
	Suspect       // it is out of reach, and may yet answer
	Left          // it said goodbye, after all its messages had arrived
	Failed        // it vanished, and messages may have been lost
)

// String returns the state's name in lower case.
func (s State) String() string {
	if names := [...]string{"alive", "leaving", "suspect", "left", "failed"}; int(s) < len(names) {
		return names[s]
	}
	return fmt.Sprintf("state %d", uint8(s))
}

// Member is a node of the cluster, as this node sees it.
type Member struct {
	ID peer.ID
	// Name is for people, and need not be unique.
	Name string
	// Addrs are the host:ports that it advertises. The slice is shared.
	Addrs   []string
	Workers int
	State   State
	Traits
}

// maxNameBytes leaves room for traits and addresses in a card.
const maxNameBytes = 64

// card is what a node says about itself. It travels by gossip, with routes, and
// in notices. A later release may add fields at its end, such as its version.
type card struct {
	edition uint64 // from 1, and higher with each change
	contact link.Contact
	name    string
	workers int
	traits  Traits
	leaving bool
}

func (c card) member(state State) Member {
	return Member{ID: c.contact.ID, Name: c.name, Addrs: c.contact.Addrs, Workers: c.workers, State: state, Traits: c.traits}
}

func (c card) encode() []byte {
	var w wire.Writer
	w.Word(c.edition)
	w.Bool(c.leaving)
	w.Text(c.name)
	w.Count(c.workers)
	c.traits.write(&w)
	c.contact.Write(&w)
	return w
}

// trim drops the last addresses until the card fits, as memberlist would panic.
func (c *card) trim() {
	for len(c.encode()) > memberlist.MetaMaxSize {
		c.contact.Addrs = c.contact.Addrs[:len(c.contact.Addrs)-1]
	}
}

func decodeCard(id peer.ID, data []byte) (card, error) {
	// Cards are passed on, and neighbours would take this node for the faulty one.
	if len(data) > memberlist.MetaMaxSize {
		return card{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), memberlist.MetaMaxSize)
	}
	r := wire.NewReader(data)
	c := card{edition: r.Word(), leaving: r.Bool(), name: r.Text(), workers: int(min(r.Uint(), math.MaxInt32))}
	c.traits = readTraits(r)
	c.contact = link.ReadContact(r, id)
	return c, r.Err()
}
