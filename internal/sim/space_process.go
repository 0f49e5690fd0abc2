package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/rpc"
)

// The frames between processes. The ports of the receiver and the sender follow.
const (
	frameProcess = iota
	frameJoin
	frameWelcome
	frameAbsent // the sender's port is closed
	frameMerge
)

// process does for a [delivery.Process] what package space does.
type process struct {
	*delivery.Process // nil until the contact's welcome
	load              *spaceLoad
	node              *node
	at                ownership.Endpoint // its port is its index among the load's
	contact           *process           // nil if it has founded a space
	// A mail holder has no app. It keeps the mail of a space that all others have left, and
	// starts with kept if it replaces a mail holder that was evicted.
	mailHolder bool
	kept       *delivery.HeldMail

	backlog           []func()           // until the welcome
	callers           []*process         // the processes that wait for its answer, and so must hear of its end
	merger            *splitbrain.Merger // nil unless it is the leader
	recruiting, ended bool

	app
	record
}

func (p *process) String() string { return fmt.Sprintf("p%d@%v", p.at.Port, p.node) }

// usable reports whether the app can still call the process.
func (p *process) usable() bool {
	return p.Process != nil && !p.mailHolder && !p.ended && p.Err() == nil
}

// open starts a process, which joins through its contact or else founds a space.
func (s *spaceLoad) open(p *process) {
	p.load, p.at, p.slow = s, ownership.Endpoint{Node: p.node.id, Port: uint64(len(s.procs))}, s.oneIn(4)
	s.note("%v opens, through %v (mail holder: %t)", p, p.contact, p.mailHolder)
	s.forked = s.forked || p.contact == nil && len(s.apps()) > 0
	s.procs, s.running = append(s.procs, p), append(s.running, p)
	if p.contact != nil {
		p.post(frameJoin, p.contact.at, nil)
		return
	}
	p.Process, p.founder = delivery.Found(p.member(), s.limits, p.dial, p.kept), p
	p.step()
}

func (p *process) member() ownership.Member {
	return ownership.Member{Endpoint: p.at, MailHolder: p.mailHolder}
}

// recruit has a node that stays start a mail holder, or gives up the mail if none will.
func (p *process) recruit() {
	s := p.load
	hosts := filter(p.node.members(), func(n *node) bool { return !n.leaving })
	if len(hosts) == 0 || s.healed || s.harsh && s.oneIn(10) {
		s.mailGivenUp = true
		p.GiveUpMail()
		return
	}
	host := pick(s.world, hosts...)
	host.after(s.upTo(s.latency), func() {
		if !host.leaving && !p.ended {
			s.open(&process{node: host, contact: p, mailHolder: true})
		}
	})
	p.recruiting = true
	p.node.after(time.Second, func() { p.call(func() { p.recruiting = false }) })
}

func (p *process) address(kind byte, to ownership.Endpoint) wire.Writer {
	return wire.Writer{kind}.With(to.Port).With(p.at.Port)
}

func (p *process) post(kind byte, to ownership.Endpoint, body []byte) {
	p.node.send(p.load.node(to.Node), p.at.Port, p.address(kind, to), body)
}

func (s *spaceLoad) lost(n, other *node) {
	if !n.remote(other).left && len(s.on(other)) > 0 {
		s.troubled, s.forked = true, true
	}
	for _, p := range s.on(n) {
		p.lose(func(at ownership.Endpoint) bool { return at.Node == other.id })
	}
}

func (p *process) dial(to ownership.Endpoint) delivery.Conn {
	conn := p.node.conn(p.load.node(to.Node))
	conn.Address, conn.Sender = append(conn.Address, p.address(frameProcess, to)...), p.at.Port
	return conn
}

// place has a long message arrive in the buffer of a posted receive.
func (s *spaceLoad) place(head []byte, size int, in *flow.Receiver) (buf []byte) {
	r := wire.NewReader(head)
	if kind, p, from := r.Byte(), s.procs[r.Uint()], s.procs[r.Uint()]; kind == frameProcess && p.posted != nil {
		if buf = p.Place(from.at, r.Rest(), size); buf != nil {
			p.posted.arrivesBy = in
			s.reach("message received in place")
		}
	}
	return buf
}

func (s *spaceLoad) receive(n, _ *node, head, body []byte) {
	r := wire.NewReader(head)
	kind, port, from := r.Byte(), r.Uint(), s.procs[r.Uint()]
	switch p := s.procs[port]; {
	case kind == frameMerge && (p == nil || !p.ended):
		var msg splitbrain.Message
		_ = rpc.Unmarshal(body, &msg) // side.Send has encoded it
		s.receiveMerge(n, port, from, msg)
	case p.ended:
		if kind != frameAbsent {
			p.post(frameAbsent, from.at, nil)
		}
	case kind == frameProcess:
		if p.Process == nil {
			p.addCaller(from)
		}
		rest := bytes.Clone(r.Rest())
		p.call(func() {
			if err := p.Receive(&from.at, rest, body); err != nil {
				s.violate(onceInOrder, "%v cannot read a frame from %v: %v", p, from, err)
			}
		})
	case kind == frameJoin:
		p.addCaller(from)
		p.call(func() { p.Admit(from.member()) })
	case kind == frameWelcome:
		p.welcome(body)
	case kind == frameAbsent:
		p.lose(func(at ownership.Endpoint) bool { return at == from.at })
	}
}

func (p *process) addCaller(q *process) {
	if !slices.Contains(p.callers, q) {
		p.callers = append(p.callers, q)
	}
}

// call makes a call of the process now, or once it has been welcomed.
func (p *process) call(call func()) {
	switch {
	case p.ended:
	case p.Process == nil:
		p.backlog = append(p.backlog, call)
	default:
		call()
		p.step()
	}
}

func (p *process) welcome(snapshot []byte) {
	var err error
	if p.Process, err = delivery.Join(snapshot, p.load.limits, p.dial, p.kept); err != nil {
		p.load.violate(onceInOrder, "%v cannot read its welcome: %v", p, err)
	}
	p.callers = filter(p.callers, func(q *process) bool { return q.contact == p })
	p.founder, p.sawFailure = p.contact.founder, p.contact.sawFailure
	for _, call := range p.backlog {
		p.call(call)
	}
	p.call(func() {})
}

func (p *process) lose(match func(ownership.Endpoint) bool) {
	if p.Process == nil && !p.ended && match(p.contact.at) {
		p.discard()
	}
	p.call(func() {
		if p.merger != nil {
			p.merger.Lost(match)
		}
		p.Lost(match)
	})
}

// step follows every call of the process: it acts on the news, and runs the checks.
func (p *process) step() {
	if p.NeedsMailHolder() && !p.recruiting {
		p.recruit()
	}
	p.lead()
	p.collectPosted()
	news := p.News()
	for _, a := range news.Admitted {
		p.callers = without(p.callers, p.load.procs[a.Joiner.Port])
		p.post(frameWelcome, a.Joiner, a.Snapshot)
	}
	for _, e := range news.Events {
		p.checkEvent(e)
	}
	p.checkView()
	if news.Receipts {
		s := p.load
		late := s.upTo(pick(s.world, 0, 20*s.latency)) // so that no rule can rely on the timer
		p.node.after(delivery.ReceiptDelay+late, func() { p.call(p.SendReceipts) })
	}
	if ended, err := p.Ended(); ended {
		if kept := p.HeldMail(); kept != nil && !p.node.leaving {
			p.load.reach(mailHolderReplaced)
			p.load.open(&process{node: p.node, contact: p.load.contact(p.node, p.load.apps()), mailHolder: true, kept: kept})
		} else {
			p.checkExit(err)
		}
		p.close()
	}
}

// discard ends the process at once. To the others, it has failed.
func (p *process) discard() {
	if p.ended {
		return
	}
	p.load.note("%v is discarded", p)
	p.fail()
	if p.Process != nil {
		members := p.Table().Members()
		for _, m := range members[:min(3, len(members))] { // a few witnesses are enough
			p.post(frameAbsent, m.Endpoint, nil)
		}
		p.Abort()
	}
	p.close()
}

func (p *process) close() {
	for _, q := range p.callers {
		p.post(frameAbsent, q.at, nil)
	}
	if p.merger != nil {
		p.merger.Close()
	}
	p.ended = true
	p.load.running = without(p.load.running, p)
	if p.node.leaving && len(p.load.on(p.node)) == 0 {
		p.node.depart()
	}
}
