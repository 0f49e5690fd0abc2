package replica

import (
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

// Message is about one job. Whatever its kind, it has the sender's state.
type Message struct {
	Kind     Kind
	Job, App string
	State    State
	// Record goes with a Copy, and Reason with a Refusal.
	Record *record.Record
	Reason string
}

// Kind says what a message asks for.
type Kind int

// The kinds of message.
const (
	Status   Kind = iota // asks nothing
	Announce             // the sender has begun or ceased to lead, or the job has ended: send a Status if you have a copy
	Query                // the sender has no leader: send an Answer
	Answer
	Copy    // store Record, and send a Status or a Refusal
	Refusal // the sender could not store a copy
	Release // enough others have a copy: drop yours
)

// State is one host's part in a job.
type State struct {
	// Version is that of its copy, or zero. Ended and Progress are from that copy.
	Version  record.Version
	Ended    bool
	Progress float64

	Leads bool
	// Leaving is set if the host leaves the cluster, or cannot run this job.
	Leaving bool
}

func (r *replica) state() State {
	s := State{Version: r.version(), Leads: r.leads, Leaving: r.leaving()}
	if r.own != nil {
		s.Ended, s.Progress = r.own.Outcome != nil, r.own.Progress
	}
	return s
}

func (r *replica) send(to peer.ID, m Message) {
	m.Job, m.App, m.State = r.job, r.app, r.state()
	if o := r.others[to]; o != nil {
		o.told = m.State.Version
	}
	r.host.Send(to, m)
}

// announce tells every host. That is how leaders find each other, and how any host can pass on a cancel.
func (r *replica) announce() {
	for _, id := range r.memberIDs() {
		if !r.tentative {
			r.send(id, Message{Kind: Announce})
		}
	}
}

// Receive takes a message from another host.
func (t *Table) Receive(from peer.ID, m Message) {
	r := t.replica(m.Job)
	if !m.State.Version.IsZero() {
		r.app = m.App
	}
	r.hear(from, m)
	switch m.Kind {
	case Announce:
		if r.own != nil {
			r.send(from, Message{Kind: Status})
		}
	case Query:
		r.send(from, Message{Kind: Answer})
	case Answer:
		delete(r.unanswered, from)
	case Copy:
		if m.Record != nil && m.Record.Job == m.Job {
			r.takeCopy(offer{*m.Record, from})
		}
	case Release:
		if !r.leads && !r.version().After(m.State.Version) {
			r.drop()
		}
		r.send(from, Message{Kind: Status})
	}
	r.step()
}

// hear notes the state of a message's sender, and whether it is through with a copy.
func (r *replica) hear(from peer.ID, m Message) {
	o := r.other(from)
	o.State, o.released = m.State, o.released && o.Version == m.State.Version
	if m.Kind == Refusal {
		o.refusal = m.Reason
	}
	if m.Kind == Refusal || m.State.Leaving && (o.sent != nil || !o.Version.IsZero()) {
		o.retryAt = r.host.Now().Add(refusalWait)
	}
	if o.sent != nil && (m.Kind == Refusal || !o.sent.Version().After(o.Version)) {
		o.sent = nil
		r.sweep()
	}
	if o.Version.IsZero() && o.sent == nil && o.refusal == "" {
		delete(r.others, from)
	}
}
