package space

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing"
)

// process is one member of a space. It is joining while proc is nil, and then
// follows the phases of proc until it has ended.
type process struct {
	manager    *Manager
	name       string // of the space
	port       uint64
	mailHolder bool
	self       uint64 // its address, which is set before the app gets a handle
	// closing is set once the process is of no use to a new caller of Open.
	closing atomic.Bool

	mu sync.Mutex
	// These wake the calls that wait for a message, for room to send, and for anything else.
	mail, room, calls cond.Var
	proc              *delivery.Process
	ended             bool
	handles           int // how many are open
	// awaiting wakes the calls that wait for an outcome of their own; see [Space.await].
	awaiting map[*cond.Var]bool

	// While it joins:
	held    *delivery.HeldMail // what a mail holder takes over from one that was evicted
	contact ownership.Endpoint // the member that it has asked to admit it
	backlog backlog

	// unanswered lists the processes that must be told if this one ends: joiners that
	// it has yet to welcome, and the senders of the frames in its backlog.
	unanswered []ownership.Endpoint
	watchers   []*watcher
	blocked    blockedCalls
	recruiting recruiting
	side       *side       // nil unless it is the leader
	quarantine *time.Timer // nil unless it is in quarantine; see pause.go
	receipts   *time.Timer
	taken      uint         // counts the messages that receives have found waiting
	pump       routing.Pump // for the call that is sending
	reclaim    func()       // takes back the buffer of the posted receive; see [routing.Handler]
}

func (p *process) endpoint() ownership.Endpoint {
	return ownership.Endpoint{Node: p.manager.net.ID(), Port: p.port}
}

// do calls f under the lock and acts on the result. If the process has ended, it
// does nothing and reports false.
func (p *process) do(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return false
	}
	f()
	p.step()
	return true
}

// enter joins the space through contact, or founds it if that has no port. It reports
// false if the contact went away first.
func (p *process) enter(contact ownership.Endpoint) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	me := ownership.Member{Endpoint: p.endpoint(), Name: p.manager.members.Self().Name, MailHolder: p.mailHolder}
	switch p.contact = contact; {
	case contact.Port == 0:
		p.start(delivery.Found(me, delivery.DefaultLimits, p.dial, p.held))
	case p.ended || p.manager.net.HasGone(contact.Node):
		p.end()
	default:
		w := appendHead(nil, kindJoin, contact.Port, p.port)
		w.Text(me.Name)
		w.Bool(me.MailHolder)
		p.manager.net.Send(contact.Node, routing.ChannelSpace, w, nil)
		p.calls.Await(&p.mu, func() bool { return p.proc != nil || p.ended })
	}
	return p.proc != nil
}

func (p *process) start(proc *delivery.Process) {
	p.proc, p.self, p.held = proc, proc.Self(), nil
	p.awaiting = map[*cond.Var]bool{}
	if p.ended { // it was aborted meanwhile
		proc.Abort()
		return
	}
	p.unanswered = nil
	for _, handle := range p.backlog.calls {
		handle()
	}
	p.backlog = backlog{}
	p.calls.Raise()
	p.step()
}

// lose tells the process that the endpoints which match are gone.
func (p *process) lose(match func(ownership.Endpoint) bool) {
	if p.proc == nil && match(p.contact) {
		p.end()
		return
	}
	if p.side != nil {
		p.side.merger.Lost(match)
	}
	p.whenAdmitted(0, func() { p.proc.Lost(match) })
}

// step follows every call into the state machine, and acts on its news.
func (p *process) step() {
	if p.proc == nil || p.ended {
		return
	}
	switch mail, room, receipts, routine := p.proc.Routine(); {
	case !routine:
		if p.followNews(); !p.ended && p.proc.IsLeader() {
			p.lead()
		}
	case room || receipts:
		p.wake(mail, room, receipts)
	case mail:
		p.mail.Raise()
	}
}

func (p *process) wake(mail, room, receipts bool) {
	if mail {
		p.mail.Raise()
	}
	if room {
		p.room.Raise()
	}
	if receipts && p.receipts != nil {
		p.receipts.Reset(delivery.ReceiptDelay)
	} else if receipts {
		p.receipts = time.AfterFunc(delivery.ReceiptDelay, func() { p.do(func() { p.proc.SendReceipts() }) })
	}
}

// wakeAll has every call that waits look again.
func (p *process) wakeAll() {
	p.mail.Raise()
	p.room.Raise()
	p.calls.Raise()
	p.wakeAwaiting()
}

func (p *process) followNews() {
	if p.proc.NeedsMailHolder() {
		p.recruit()
	}
	news := p.proc.News()
	for _, a := range news.Admitted {
		p.unanswered = slices.DeleteFunc(p.unanswered, func(at ownership.Endpoint) bool { return at == a.Joiner })
		p.manager.sendKind(kindWelcome, a.Joiner, p.port, a.Snapshot)
	}
	p.publish(news.Events)
	p.wake(news.Mail, news.Room, news.Receipts)
	if news.Calls || len(news.Events) > 0 {
		p.calls.Raise()
	}
	if p.proc.Err() != nil {
		p.closing.Store(true)
		p.wakeAwaiting()
	}
	if ended, err := p.proc.Ended(); ended {
		if err != nil && (p.mailHolder || errors.Is(err, delivery.ErrEvicted)) { // a mail holder has no app to tell
			p.manager.log.Warn("out of a space, without its unread messages", "space", p.name, "keeper", p.mailHolder, "why", err)
		}
		if held := p.proc.HeldMail(); held != nil {
			p.manager.replaceMailHolder(p.name, held)
		}
		p.end()
	}
}

// end closes the port and wakes everybody.
func (p *process) end() {
	p.closing.Store(true)
	p.manager.closePort(p.port)
	for _, at := range p.unanswered {
		p.manager.sendKind(kindPortClosed, at, p.port, nil)
	}
	p.ended, p.backlog, p.unanswered = true, backlog{}, nil
	if p.side != nil {
		p.side.merger.Close()
	}
	for _, timer := range []*time.Timer{p.receipts, p.quarantine} {
		if timer != nil {
			timer.Stop()
		}
	}
	p.wakeAll()
}

// abort ends a running process at once, and drops its messages. To the others, it has failed.
func (p *process) abort() {
	if p.proc != nil {
		// It is enough that one member reports the failure. A second is told in case
		// the first is going away too.
		members := p.proc.Table().Members()
		for _, m := range members[:min(3, len(members))] {
			if m.Self != p.self {
				p.manager.sendKind(kindPortClosed, m.Endpoint, p.port, nil)
			}
		}
		p.proc.Abort()
	}
	p.end()
}
