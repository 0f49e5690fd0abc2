package space

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
	"github.com/phx-grid/phx/routing"
)

// process puts a lock, timers and the node around a [port.Process].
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
	proc              port.Process
	handles           int // how many are open
	// awaiting wakes the calls that wait for an outcome of their own; see [Space.await].
	awaiting map[*cond.Var]bool

	roles      []string // see [Space.TakeRole]
	watchers   []*watcher
	blocked    blockedCalls
	recruiting recruiting
	quarantine *time.Timer // nil unless it is in quarantine; see pause.go
	receipts   *time.Timer
	taken      uint         // counts the messages that receives have found waiting
	pump       routing.Pump // for the call that is sending
	reclaim    func()       // takes back the buffer of the posted receive; see [routing.Handler]
}

// owner is a process as the [port.Owner] of its proc. Its methods run under the lock.
type owner struct{ *process }

// do calls f under the lock and takes a step, unless the process has ended.
func (p *process) do(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.proc.Closed() {
		f()
		p.step()
	}
}

// step follows every call into the state machine, and acts on its news. It is
// [port.Process.Step], with no call through an interface for the news of most messages.
func (p *process) step() {
	if !p.proc.Running() {
		return
	}
	switch mail, room, receipts, routine := p.proc.Routine(); {
	case !routine:
		p.proc.Step()
	case room || receipts:
		owner{p}.Wake(mail, room, receipts)
	case mail:
		p.mail.Raise()
	}
}

// enter joins the space through contact, or founds it if that has no port. It reports
// false if the contact went away first.
func (p *process) enter(contact ownership.Endpoint) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if contact.Port != 0 && p.manager.net.HasGone(contact.Node) {
		p.proc.Discard()
	}
	p.proc.Enter(contact)
	p.calls.Await(&p.mu, p.entered)
	return p.proc.Admitted()
}

// entered reports whether the process is in the space, or never will be.
func (p *process) entered() bool { return p.proc.Admitted() || p.proc.Closed() }

func (o owner) Started() {
	o.self, o.awaiting = o.proc.Self(), map[*cond.Var]bool{}
	o.calls.Raise()
}

func (o owner) Wake(mail, room, receipts bool) {
	if mail {
		o.mail.Raise()
	}
	if room {
		o.room.Raise()
	}
	if receipts && o.receipts != nil {
		o.receipts.Reset(delivery.ReceiptDelay)
	} else if receipts {
		o.receipts = time.AfterFunc(delivery.ReceiptDelay, func() { o.do(func() { o.proc.SendReceipts() }) })
	}
}

// wakeAll has every call that waits look again.
func (p *process) wakeAll() {
	p.mail.Raise()
	p.room.Raise()
	p.calls.Raise()
	p.wakeAwaiting()
}

func (o owner) Follow(calls bool, events []delivery.Event) {
	if o.publish(events); calls || len(events) > 0 {
		o.calls.Raise()
	}
	if o.proc.Err() != nil {
		o.closing.Store(true)
		o.wakeAwaiting()
	}
}

func (o owner) PortClosed() {
	if o.closing.Store(true); o.proc.Admitted() {
		if _, err := o.proc.Ended(); err != nil && (o.mailHolder || errors.Is(err, delivery.ErrEvicted)) { // a mail holder has no app to tell
			o.manager.log.Warn("out of a space, without its unread messages", "space", o.name, "mail holder", o.mailHolder, "why", err)
		}
		if held := o.proc.HeldMail(); held != nil {
			o.manager.replaceMailHolder(o.name, held)
		}
	}
	o.manager.closePort(o.port)
	for _, timer := range []*time.Timer{o.receipts, o.quarantine} {
		if timer != nil {
			timer.Stop()
		}
	}
	o.wakeAll()
}
