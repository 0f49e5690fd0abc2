package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// kindMerge is a frame between leaders, which real nodes send as a notice.
const kindMerge port.Kind = 0xff

// process is the [port.Owner] of a process, as package space is on a real node.
type process struct {
	port.Process
	load    *spaceLoad
	node    *node
	at      ownership.Endpoint // its port is its index among the load's
	contact *process           // nil if it has founded a space
	// A mail holder has no app. It keeps the mail of a space that all others have left, and
	// starts with kept if it replaces a mail holder that was evicted.
	mailHolder bool
	kept       *delivery.HeldMail
	recruiting bool

	app
	processFacts
}

func (p *process) String() string { return fmt.Sprintf("p%d@%v", p.at.Port, p.node) }

// usable reports whether the app can still call the process.
func (p *process) usable() bool {
	return p.Admitted() && !p.mailHolder && !p.Closed() && p.Err() == nil
}

// open starts a process, which joins through its contact or else founds a space.
func (s *spaceLoad) open(p *process) {
	p.load, p.at, p.slow = s, ownership.Endpoint{Node: p.node.id, Port: uint64(len(s.procs))}, s.oneIn(4)
	s.note("%v opens, through %v (mail holder: %t)", p, p.contact, p.mailHolder)
	s.forked = s.forked || p.contact == nil && len(s.apps()) > 0
	s.procs, s.running = append(s.procs, p), append(s.running, p)
	p.Process = port.Process{Owner: p, Member: ownership.Member{Endpoint: p.at, MailHolder: p.mailHolder}, Limits: s.limits, Kept: p.kept}
	if p.contact != nil {
		p.Enter(p.contact.at)
	} else {
		p.Enter(ownership.Endpoint{})
	}
}

// call makes a call of the app's, now or once the process has been welcomed.
func (p *process) call(call func()) {
	p.Do(call)
	p.checkView()
}

// discard ends the process at once. To the others, it has failed.
func (p *process) discard() {
	if !p.Closed() {
		p.load.note("%v is discarded", p)
		p.discarded = true
		p.fail()
		p.Discard()
	}
}

func (s *spaceLoad) found(n, other *node) {
	for _, p := range s.on(n) {
		p.Announce(other.id)
	}
}

func (s *spaceLoad) lost(n, other *node) {
	if !n.remote(other).left {
		// A process that has left there seems to have crashed to those here that still list it.
		listsOne := func(p *process) bool {
			return p.Admitted() && slices.ContainsFunc(p.Table().Members(), func(m ownership.Member) bool { return m.Node == other.id })
		}
		s.forked = s.forked || len(s.on(other)) > 0
		s.troubled = s.troubled || len(s.on(other)) > 0 || slices.ContainsFunc(s.on(n), listsOne)
	}
	for _, p := range s.on(n) {
		if !p.Admitted() && !n.remote(other).left {
			p.lostEarly = append(p.lostEarly, other)
		}
		p.Lose(func(at ownership.Endpoint) bool { return at.Node == other.id })
	}
}

// place has a long message arrive in the buffer of a posted receive.
func (s *spaceLoad) place(head []byte, size int, in *flow.Receiver) (buf []byte) {
	k, to, from, rest := port.ReadHead(head)
	if p := s.procs[to]; k == port.KindDelivery && p.posted != nil {
		if buf = p.Place(s.procs[from].at, rest, size); buf != nil {
			p.posted.arrivesBy = in
			s.reach("message received in place")
		}
	}
	return buf
}

func (s *spaceLoad) receive(n, _ *node, head, body []byte) {
	k, to, from, rest := port.ReadHead(head)
	if k != kindMerge || to != 0 && s.procs[to].Closed() {
		s.procs[to].Deliver(k, &s.procs[from].at, rest, body)
		return
	}
	var msg splitbrain.Message
	_ = rpc.Unmarshal(body, &msg) // SendMerge has encoded it
	for _, p := range s.on(n) {
		if to == 0 || to == p.at.Port {
			p.ReceiveMerge(s.procs[from].at, msg)
		}
	}
}

func (p *process) Dial(node peer.ID) delivery.Conn {
	conn := p.node.conn(p.load.node(node))
	conn.Sender = p.at.Port
	return conn
}

func (p *process) Started() {
	if p.founder = p; p.contact != nil {
		p.founder, p.sawFailure = p.contact.founder, p.contact.sawFailure
	}
}

func (p *process) Wake(mail, _, receipts bool) {
	if mail && p.posted != nil && p.Filled() { // so the checks see a message as soon as it is read
		p.unpost()
	}
	if s := p.load; receipts {
		late := s.upTo(pick(s.world, 0, 20*s.latency)) // so that no rule can rely on the timer
		p.node.after(delivery.ReceiptDelay+late, func() { p.call(p.SendReceipts) })
	}
}

func (p *process) Follow(_ bool, events []delivery.Event) {
	for _, e := range events {
		p.checkEvent(e)
	}
	p.checkView()
}

// Recruit has a node that stays start a mail holder, or gives up the mail if none will.
func (p *process) Recruit() {
	s := p.load
	if p.recruiting {
		return
	}
	hosts := filter(p.node.members(), func(n *node) bool { return !n.leaving })
	if len(hosts) == 0 || s.healed || s.harsh && s.oneIn(10) {
		s.mailGivenUp = true
		p.GiveUpMail()
		return
	}
	host := pick(s.world, hosts...)
	host.after(s.upTo(s.latency), func() {
		if !host.leaving && !p.Closed() {
			s.open(&process{node: host, contact: p, mailHolder: true})
		}
	})
	p.recruiting = true
	p.node.after(time.Second, func() { p.call(func() { p.recruiting = false }) })
}

func (p *process) Malformed(from ownership.Endpoint, err error) {
	p.load.violate(onceInOrder, "%v cannot read a frame from %v: %v", p, p.load.procs[from.Port], err)
}

func (p *process) PortClosed() {
	s := p.load
	switch s.running = without(s.running, p); {
	case p.failed:
	case !p.Admitted():
		s.note("%v has lost its contact", p)
		p.fail()
	case p.HeldMail() != nil && !p.node.leaving:
		s.reach(mailHolderReplaced)
		s.open(&process{node: p.node, contact: s.contact(p.node, s.apps()), mailHolder: true, kept: p.HeldMail()})
	default:
		p.checkExit()
	}
	if p.node.leaving && len(s.on(p.node)) == 0 {
		p.node.depart()
	}
}

func (p *process) Nodes() (nodes []peer.ID) {
	for _, n := range p.node.members() {
		nodes = append(nodes, n.id)
	}
	return nodes
}

func (p *process) SendMerge(to ownership.Endpoint, msg splitbrain.Message) {
	p.node.send(p.load.node(to.Node), p.at.Port, port.AppendHead(nil, kindMerge, to.Port, p.at.Port), rpc.Marshal(msg))
}

func (p *process) Doubted() bool { return false }

func (p *process) GivingWay(peer.ID) {
	s := p.load
	if s.reach("weaker side dissolved"); !s.troubled && !s.restarts {
		s.violate(oneHolder, "%v leads a second side, and nobody has crashed", p)
	}
	s.troubled = s.troubled || len(p.Processes()) > 0
}
