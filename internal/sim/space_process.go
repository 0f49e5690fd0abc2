package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/custody"
	"github.com/phx-grid/phx/internal/ledger"
	"github.com/phx-grid/phx/internal/wire"
)

const receiptDelay = 5 * time.Millisecond

// The frames between processes. The ports of the receiver and the sender follow.
const (
	frameProcess = iota
	frameJoin
	frameWelcome
	frameAbsent // the sender's port is closed
)

// process does for a [custody.Process] what package space does.
type process struct {
	*custody.Process // nil until the contact's welcome
	load             *spaceLoad
	node             *node
	at               ledger.Endpoint // its port is its index among the load's
	contact          *process
	backlog          []func() // until the welcome
	joiners          []*process
	ended            bool

	app
	record
}

func (p *process) String() string { return fmt.Sprintf("p%d@%v", p.at.Port, p.node) }

// usable reports whether the app can still call the process.
func (p *process) usable() bool { return p.Process != nil && !p.ended && p.Err() == nil }

// open starts a process on n, which joins through contact or else founds a space.
func (s *spaceLoad) open(n *node, contact *process) {
	p := &process{load: s, node: n, contact: contact, at: ledger.Endpoint{Node: n.id, Port: uint64(len(s.procs))}}
	p.slow = s.oneIn(4)
	s.procs, s.running = append(s.procs, p), append(s.running, p)
	s.note("%v opens, through %v", p, contact)
	if contact != nil {
		p.post(frameJoin, contact, nil, nil)
		return
	}
	p.Process, p.founder = custody.Found(ledger.Member{Endpoint: p.at}, s.limits, p.sendFrame), p
	p.step()
}

func (p *process) post(kind byte, to *process, head, body []byte) {
	w := wire.Writer{kind}
	w.Uint(to.at.Port)
	w.Uint(p.at.Port)
	p.node.send(to.node, append(w, head...), body)
}

func (p *process) sendFrame(to ledger.Endpoint, head, body []byte) {
	p.post(frameProcess, p.load.procs[to.Port], head, body)
}

func (s *spaceLoad) receive(_, _ *node, head, body []byte) {
	r := wire.NewReader(head)
	kind, p, from := r.Byte(), s.procs[r.Uint()], s.procs[r.Uint()]
	switch {
	case p.ended:
		if kind != frameAbsent {
			p.post(frameAbsent, from, nil, nil)
		}
	case kind == frameProcess:
		rest := bytes.Clone(r.Rest())
		p.whenIn(func() {
			if err := p.Receive(from.at, rest, body); err != nil {
				s.violate(onceInOrder, "%v cannot read a frame from %v: %v", p, from, err)
			}
		})
	case kind == frameJoin:
		p.joiners = append(p.joiners, from)
		p.whenIn(func() { p.Admit(ledger.Member{Endpoint: from.at}) })
	case kind == frameWelcome:
		p.welcome(body)
	case kind == frameAbsent:
		p.lose(func(at ledger.Endpoint) bool { return at == from.at })
	}
}

// whenIn makes a call of the process now, or once it has been welcomed.
func (p *process) whenIn(call func()) {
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
	if p.Process, err = custody.Join(snapshot, p.load.limits, p.sendFrame); err != nil {
		p.load.violate(onceInOrder, "%v cannot read its welcome: %v", p, err)
	}
	p.founder, p.sawFailure = p.contact.founder, p.contact.sawFailure
	for _, call := range p.backlog {
		p.whenIn(call)
	}
	p.whenIn(func() {})
}

func (p *process) lose(match func(ledger.Endpoint) bool) {
	if p.Process == nil && !p.ended && match(p.contact.at) {
		p.discard()
	}
	p.whenIn(func() { p.Lost(match) })
}

// step follows every call of the process: it acts on the news, and runs the checks.
func (p *process) step() {
	s := p.load
	if p.Stranded() {
		p.Forsake()
	}
	news := p.News()
	for _, a := range news.Admitted {
		joiner := s.procs[a.Joiner.Port]
		p.joiners = slices.DeleteFunc(p.joiners, func(other *process) bool { return other == joiner })
		p.post(frameWelcome, joiner, nil, a.Snapshot)
	}
	for _, e := range news.Events {
		p.checkEvent(e)
	}
	p.checkHoldings()
	if news.Receipts {
		p.node.after(receiptDelay, func() { p.whenIn(p.SendReceipts) })
	}
	if ended, err := p.Ended(); ended {
		p.checkEnd(err)
		p.close()
	} else if news.Joined {
		p.lose(func(at ledger.Endpoint) bool { return p.node.remote(s.node(at.Node)).gone() })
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
		for _, m := range p.Table().Members() {
			p.post(frameAbsent, p.load.procs[m.Port], nil, nil)
		}
		p.Abort()
	}
	p.close()
}

func (p *process) close() {
	for _, joiner := range p.joiners {
		p.post(frameAbsent, joiner, nil, nil)
	}
	p.ended = true
	p.load.running = filter(p.load.running, func(other *process) bool { return other != p })
	if p.node.leaving && len(p.load.on(p.node)) == 0 {
		p.node.depart()
	}
}
