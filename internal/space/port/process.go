// Package port runs a [delivery.Process] behind a port of its node: it joins the space
// through a contact, keeps frames until the welcome, tells callers when the port has closed,
// and has a leader look for other sides of its space.
//
// It is a state machine, with no goroutine, clock or socket. A real node (package space)
// and the simulator each supply those as its [Owner].
package port

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/peer"
)

// Owner is what a [Process] acts through. Its methods must not call [Process.Step].
type Owner interface {
	// Dial returns the way to a node. The process adds the ports to its Address.
	Dial(node peer.ID) delivery.Conn
	// Started says that the process is in the space.
	Started()
	// Wake and Follow pass on the [delivery.News].
	Wake(mail, room, receipts bool)
	Follow(calls bool, events []delivery.Event)
	// Recruit follows every step of a process that [delivery.Process.NeedsMailHolder].
	Recruit()
	// Malformed reports a frame that could not be read.
	Malformed(from ownership.Endpoint, err error)
	// PortClosed says that the process has ended, and has sent its last frame.
	PortClosed()

	// Nodes returns the members of the cluster. It and the rest serve a leader; see package splitbrain.
	Nodes() []peer.ID
	SendMerge(to ownership.Endpoint, msg splitbrain.Message)
	// Doubted reports whether the process should not count for its side.
	Doubted() bool
	// GivingWay says that the side is about to dissolve, for one that is led from the node rival.
	GivingWay(rival peer.ID)
}

// Process is one member of a space, from its request to join until its end. The
// owner sets the exported fields, and calls [Process.Enter]. It is not safe for concurrent use.
type Process struct {
	*delivery.Process // nil until it is in the space
	closed            bool

	Owner  Owner
	Member ownership.Member
	Limits delivery.Limits
	// Kept is what a mail holder takes over from one that was evicted.
	Kept *delivery.HeldMail

	contact ownership.Endpoint // the member that it has asked to admit it
	// backlog is what it has to do once it is in the space.
	backlog      []func()
	backlogBytes int64
	// These must be told if the process ends.
	callers []ownership.Endpoint // the senders of the frames in its backlog
	joiners []ownership.Endpoint // those that it has yet to welcome, which may be never

	merger *splitbrain.Merger // nil unless it is the leader
	rival  peer.ID            // the node whose message the merger is handling
}

// Admitted reports whether the process has entered the space. It may have ended since.
func (p *Process) Admitted() bool { return p.Process != nil }

// Closed reports whether the process has ended.
func (p *Process) Closed() bool { return p.closed }

// Running reports whether the process has entered the space, and has not ended.
func (p *Process) Running() bool { return p.Process != nil && !p.closed }

// Enter asks contact to admit the process, or founds the space if contact has no port.
func (p *Process) Enter(contact ownership.Endpoint) {
	switch p.contact = contact; {
	case p.closed:
	case contact.Port == 0:
		p.start(delivery.Found(p.Member, p.Limits, p.dial, p.Kept))
	default:
		p.sendJoin()
	}
}

// start works off the backlog. Any entry of it may end the process, so the callers
// are forgotten only after the last.
func (p *Process) start(proc *delivery.Process) {
	backlog := p.backlog
	p.Process, p.Kept, p.backlog = proc, nil, nil
	p.Owner.Started()
	for _, f := range backlog {
		p.Do(f)
	}
	p.callers = nil
	p.Step()
}

// Do calls f and takes a step, now or once the process is in the space, unless it has ended by then.
func (p *Process) Do(f func()) { p.whenAdmitted(0, f) }

// backlogOverhead is what an entry of the backlog counts beside its bytes.
const backlogOverhead = 256

// whenAdmitted is Do for an f that keeps size bytes alive. A joiner whose
// backlog is full gives up, and its node starts another.
func (p *Process) whenAdmitted(size int, f func()) {
	switch {
	case p.closed:
	case p.Admitted():
		f()
		p.Step()
	case p.backlogBytes >= delivery.DefaultLimits.Total:
		p.close()
	default:
		p.backlog, p.backlogBytes = append(p.backlog, f), p.backlogBytes+int64(size)+backlogOverhead
	}
}

// Lose tells the process that the endpoints which match are gone.
func (p *Process) Lose(match func(ownership.Endpoint) bool) {
	if !p.Admitted() && match(p.contact) {
		p.Discard()
	}
	p.Do(func() {
		if p.merger != nil {
			p.merger.Lost(match)
		}
		p.Lost(match)
	})
}

// Step acts on the news. It must follow the owner's own calls of the [delivery.Process].
func (p *Process) Step() {
	if !p.Running() {
		return
	}
	if mail, room, receipts, routine := p.Routine(); !routine {
		p.followNews()
	} else if mail || room || receipts {
		p.Owner.Wake(mail, room, receipts)
	}
}

func (p *Process) followNews() {
	if p.NeedsMailHolder() {
		p.Owner.Recruit()
	}
	news := p.News()
	for _, a := range news.Admitted {
		p.joiners = slices.DeleteFunc(p.joiners, func(at ownership.Endpoint) bool { return at == a.Joiner })
		p.send(kindWelcome, a.Joiner, nil, a.Snapshot)
	}
	p.Owner.Wake(news.Mail, news.Room, news.Receipts)
	p.Owner.Follow(news.Calls, news.Events)
	if ended, _ := p.Ended(); ended {
		p.close()
	} else if p.IsLeader() {
		p.lead()
	}
}

// Discard ends the process at once, and drops its messages. To the others, it has failed.
func (p *Process) Discard() {
	if p.closed {
		return
	}
	if p.Admitted() {
		// It is enough that one member reports the failure. A second is told in case
		// the first is going away too.
		members := p.Table().Members()
		for _, m := range members[:min(3, len(members))] {
			if m.Self != p.Self() {
				p.addCaller(m.Endpoint)
			}
		}
		p.Abort()
	}
	p.close()
}

func (p *Process) close() {
	for _, at := range p.joiners {
		p.addCaller(at)
	}
	for _, at := range p.callers {
		p.send(kindClosed, at, nil, nil)
	}
	if p.merger != nil {
		p.merger.Close()
	}
	p.closed, p.backlog, p.callers, p.joiners, p.merger = true, nil, nil, nil, nil
	p.Owner.PortClosed()
}

func (p *Process) addCaller(at ownership.Endpoint) {
	if !slices.Contains(p.callers, at) {
		p.callers = append(p.callers, at)
	}
}
