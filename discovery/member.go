package discovery

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/routing/lifeline"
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

// Gone reports whether the state is Left or Failed.
func (s State) Gone() bool { return s == Left || s == Failed }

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
	// Away is set for a Suspect that would be Failed by now, but for its DriverWait. Only
	// its own job should wait for it.
	Away bool
	// Machine is the same for members that can witness each other's deaths, or else 0.
	Machine uint64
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
	Lifeline lifeline.Address
	Traits
}

func (d Metadata) member(state State) Member {
	return Member{ID: d.Contact.ID, Name: d.Name, Addrs: d.Contact.Addrs, Workers: int(d.Workers), State: state, Machine: d.Lifeline.Machine, Traits: d.Traits}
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

// Role is what kind of process a member is.
type Role uint8

// The roles.
const (
	Library Role = iota // a program that started its node by itself
	Host                // phx start or phx join, which lend their machine
	Guest               // a command that is a member while it runs, or its local worker
	Child               // a program that phx runs for a job
)

// String returns the role's name in lower case.
func (r Role) String() string {
	if names := [...]string{"library", "host", "guest", "child"}; int(r) < len(names) {
		return names[r]
	}
	return fmt.Sprintf("role %d", uint8(r))
}

// Traits are the facts about a member that decide what work it gets. They never change.
type Traits struct {
	Role Role
	// Platform is as in "linux/amd64".
	Platform string
	// Labels are the user's. The map is shared.
	Labels map[string]string
	// Scope stands for the job that a [Child] was started for; see [ScopeOf]. Jobs and
	// spaces do not reach from one scope into another.
	Scope string
	// DriverWait is how long the member may be out of reach before it is Failed, because a
	// job would end with it. Zero leaves that to the usual timeouts.
	DriverWait time.Duration
}

// These limits leave room for addresses in the metadata.
const (
	maxLabelBytes = 200
	maxScopeBytes = 64
)

// Matches reports whether the member has every one of the labels.
func (t Traits) Matches(where map[string]string) bool {
	for key, want := range where {
		if value, ok := t.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (t Traits) check() error {
	if len(t.Scope) > maxScopeBytes {
		return fmt.Errorf("the job's ID %q is longer than %d bytes", t.Scope, maxScopeBytes)
	}
	size := 0
	for key, value := range t.Labels {
		label := key + "=" + value
		if key == "" || strings.Count(label, "=") > 1 || strings.Contains(label, ",") ||
			!utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
			return fmt.Errorf("the label %q needs a key, and printable text without commas or a second =", label)
		}
		size += len(label) + 1
	}
	if size > maxLabelBytes {
		return fmt.Errorf("the node's labels take %d bytes: the limit is %d", size, maxLabelBytes)
	}
	return nil
}
