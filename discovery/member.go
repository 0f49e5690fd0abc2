package discovery

import (
	"fmt"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// State is a member's status, as this node sees it.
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

// maxNameBytes leaves room for traits and addresses in the metadata.
const maxNameBytes = 64

// Metadata is what a node says about itself in its entry on the member list.
type Metadata struct {
	_        struct{} `cbor:",toarray"`
	Revision uint64   // from 1, and higher with each change of addresses
	Contact  link.Contact
	Name     string
	Workers  uint32
	Traits
}

func (d Metadata) member(state State) Member {
	return Member{ID: d.Contact.ID, Name: d.Name, Addrs: d.Contact.Addrs, Workers: int(d.Workers), State: state, Traits: d.Traits}
}

func (d Metadata) encode() []byte { return rpc.Marshal(d) }

// trim drops the last addresses until the metadata fits. memberlist panics if it does not.
func (d *Metadata) trim() {
	for len(d.encode()) > memberlist.MetaMaxSize {
		d.Contact.Addrs = d.Contact.Addrs[:len(d.Contact.Addrs)-1]
	}
}

// decodeMetadata returns the zero Metadata if it fails.
func decodeMetadata(id peer.ID, data []byte) (d Metadata, _ error) {
	if err := rpc.Unmarshal(data, &d); err != nil {
		return Metadata{}, err
	}
	d.Contact.ID = id
	return d, nil
}
