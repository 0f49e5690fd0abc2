package port

import (
	"bytes"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// network is a few processes whose frames wait until a test passes them on.
// Random runs are in internal/sim.
type network struct {
	procs  []*Process // the process with port n is at index n-1
	frames []testFrame
}

type testFrame struct {
	kind       Kind
	to, from   uint64
	rest, body []byte
}

// open starts a process, which founds a space if contact is nil.
func (n *network) open(contact *Process) *Process {
	p := &Process{Owner: testOwner{n}, Limits: delivery.DefaultLimits}
	n.procs = append(n.procs, p)
	p.Member.Port = uint64(len(n.procs))
	if contact == nil {
		p.Enter(ownership.Endpoint{})
	} else {
		p.Enter(contact.Member.Endpoint)
	}
	return p
}

// settle delivers frames until none is left, and returns the welcomes for late instead of delivering them.
func (n *network) settle(late *Process) (welcomes []testFrame) {
	for ; len(n.frames) > 0; n.frames = n.frames[1:] {
		if f := n.frames[0]; f.kind == kindWelcome && n.procs[f.to-1] == late {
			welcomes = append(welcomes, f)
		} else {
			n.procs[f.to-1].Deliver(f.kind, &ownership.Endpoint{Port: f.from}, f.rest, f.body)
		}
	}
	return welcomes
}

type testOwner struct{ *network }

func (o testOwner) Dial(peer.ID) delivery.Conn {
	return delivery.Conn{Outlet: delivery.OutletFunc(func(rec *flow.Record) {
		head, body := rec.Open()
		k, to, from, rest := ReadHead(head)
		o.frames = append(o.frames, testFrame{k, to, from, bytes.Clone(rest), bytes.Clone(body)})
	})}
}

func (testOwner) Started()                                         {}
func (testOwner) Wake(_, _, _ bool)                                {}
func (testOwner) Follow(bool, []delivery.Event)                    {}
func (testOwner) Recruit()                                         {}
func (testOwner) Malformed(ownership.Endpoint, error)              {}
func (testOwner) PortClosed()                                      {}
func (testOwner) Nodes() []peer.ID                                 { return nil }
func (testOwner) SendMerge(ownership.Endpoint, splitbrain.Message) {}
func (testOwner) Doubted() bool                                    { return false }
func (testOwner) GivingWay(peer.ID)                                {}

// The contact's welcome is late, and its backlog has the entry that removes it. One joiner's
// request is ahead of that entry, and the other's is behind it.
func TestJoinersAreToldIfTheirContactEndsInItsBacklog(t *testing.T) {
	var n network
	leader := n.open(nil)
	contact := n.open(leader)
	welcomes := n.settle(contact)
	ahead := n.open(contact)
	leader.Lose(func(at ownership.Endpoint) bool { return at == contact.Member.Endpoint })
	behind := n.open(contact)
	n.settle(nil)

	n.frames = welcomes
	n.settle(nil)
	if !contact.Admitted() || !contact.Closed() {
		t.Fatalf("the contact was admitted: %t, and has ended: %t", contact.Admitted(), contact.Closed())
	}
	for name, joiner := range map[string]*Process{"ahead of": ahead, "behind": behind} {
		if !joiner.Closed() {
			t.Errorf("the joiner %s the entry still waits for its contact", name)
		}
	}
}

func TestAJoinerThatCannotReadItsWelcomeIsRemoved(t *testing.T) {
	var n network
	leader := n.open(nil)
	joiner := n.open(leader)
	n.frames = n.settle(joiner)
	n.frames[0].body = nil
	n.settle(nil)
	if members := leader.Processes(); !joiner.Closed() || len(members) != 1 {
		t.Fatalf("the joiner has ended: %t, and the space has %d processes", joiner.Closed(), len(members))
	}
}

// The joiner's node gave the leader's up before the joiner began, so it drops the leader's
// frames, and has no loss to report. The leader has left before its own node hears of that.
func TestAJoinerGoesOnWithoutALeaderWhoseLastFramesWereLost(t *testing.T) {
	var n network
	leader := n.open(nil)
	contact := n.open(leader)
	n.settle(nil)
	joiner := n.open(contact)
	welcomes := n.settle(joiner)
	leader.Do(leader.Close)
	n.frames = slices.DeleteFunc(n.frames, func(f testFrame) bool { return f.to == joiner.Member.Port })
	n.frames = append(n.frames, welcomes...)
	n.settle(nil)
	if !leader.Closed() || !joiner.Running() || joiner.Table().Index() != contact.Table().Index() {
		t.Errorf("the leader has ended: %t, and the joiner runs: %t, at entry %d of %d",
			leader.Closed(), joiner.Running(), joiner.Table().Index(), contact.Table().Index())
	}
}
