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
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
)

const (
	// backlogOverhead is what an entry of a joiner's backlog counts beside its bytes.
	backlogOverhead = 256
)

// Space is one caller's handle on its node's process of a space.
type Space struct {
	*process
	// detached is set by a Close that left the process to other handles.
	detached bool
}

// err returns why the handle can no longer be used, or nil.
func (s *Space) err() error {
	if s.detached {
		return delivery.ErrClosed
	}
	return s.proc.Err()
}

// attach returns a new handle, or nil if the process is on its way out.
func (s *process) attach() *Space {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return nil
	}
	s.handles++
	return &Space{process: s}
}

// process is one member of a space. This file has its life from joining on;
// leave.go has its way out, frames.go its traffic with the others, and calls.go
// and messages.go what the app calls.
type process struct {
	host       *Manager
	name       string
	port       uint64
	mailHolder bool
	kept       *delivery.HeldMail // what a mail holder starts with, if it follows one that was evicted
	self       uint64             // fixed before the app sees the Space
	// closing is set once the process is of no use to a new caller of Open.
	closing atomic.Bool

	mu                sync.Mutex
	mail, room, calls cond.Var
	// proc is nil until the contact's welcome. Frames wait in backlog till then.
	proc         *delivery.Process
	contact      ownership.Endpoint
	backlog      []func()
	backlogBytes int64
	callers      []ownership.Endpoint // whose frames are in it
	ended        bool
	handles      int // that are not detached

	joiners    []ownership.Endpoint // whose contact we are, until we welcome them
	watchers   []*watcher
	sleepers   sleepers
	recruiting recruiting
	side       *side       // nil unless it is the leader
	doubt      *time.Timer // nil unless it is in doubt
	receipts   *time.Timer
	scratch    wire.Writer
	// posting is set while an app's call would write the next frame itself. That is
	// its errand, for when it has let go of mu.
	posting bool
	errand  routing.Errand
}

func (s *process) endpoint() ownership.Endpoint {
	return ownership.Endpoint{Node: s.host.net.ID(), Port: s.port}
}

func (s *process) found() {
	s.mu.Lock()
	defer s.mu.Unlock()
	me := ownership.Member{Endpoint: s.endpoint(), Name: s.host.name, MailHolder: s.mailHolder}
	s.start(delivery.Found(me, delivery.DefaultLimits, s.sendFrame, s.kept))
}

// join waits for the contact's welcome, and reports whether it came.
func (s *process) join(contact ownership.Endpoint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contact = contact
	if s.ended || s.host.gone.Has(contact.Node) {
		s.end()
		return false
	}
	w := appendHead(nil, kindJoin, contact.Port, s.port)
	w.Text(s.host.name)
	w.Bool(s.mailHolder)
	s.host.send(contact.Node, w, nil)
	s.calls.Await(&s.mu, func() bool { return s.proc != nil || s.ended })
	return s.proc != nil
}

func (s *process) start(proc *delivery.Process) {
	s.proc, s.self, s.kept = proc, proc.Self(), nil
	proc.OnSpent(func(at ownership.Endpoint, data []byte) { s.host.net.Recycle(at.Node, data) })
	if s.ended { // discarded meanwhile
		proc.Abort()
		return
	}
	for _, handle := range s.backlog {
		handle()
	}
	s.backlog, s.callers = nil, nil
	s.calls.Raise()
	s.step()
}

// lost tells the process that the endpoints which match are gone.
func (s *process) lost(match func(ownership.Endpoint) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.loseLocked(match)
		s.step()
	}
}

func (s *process) loseLocked(match func(ownership.Endpoint) bool) {
	if s.proc == nil && match(s.contact) {
		s.end()
		return
	}
	if match(ownership.Endpoint{Node: s.recruiting.asked}) {
		s.recruiting.answered(false)
	}
	if s.side != nil {
		s.side.merger.Lost(match)
	}
	s.whenIn(0, func() { s.proc.Lost(match) })
}

// step follows every call into the state machine, and acts on its news.
func (s *process) step() {
	if s.proc == nil || s.ended {
		return
	}
	mail, room, receipts, routine := s.proc.Routine()
	if routine {
		s.wake(mail, room, receipts)
	} else {
		s.followNews()
	}
	if !s.ended && s.proc.IsLeader() {
		s.speak()
	}
}

func (s *process) wake(mail, room, receipts bool) {
	if mail {
		s.mail.Raise()
	}
	if room {
		s.room.Raise()
	}
	if receipts {
		s.scheduleReceipts()
	}
}

func (s *process) followNews() {
	if s.proc.NeedsMailHolder() {
		s.recruit()
	}
	news := s.proc.News()
	for _, a := range news.Admitted {
		s.joiners = slices.DeleteFunc(s.joiners, func(at ownership.Endpoint) bool { return at == a.Joiner })
		s.host.send(a.Joiner.Node, appendHead(nil, kindWelcome, a.Joiner.Port, s.port), a.Snapshot)
	}
	s.publish(news.Events)
	s.wake(news.Mail, news.Room, news.Receipts)
	if news.Calls || len(news.Events) > 0 {
		s.calls.Raise()
	}
	if s.proc.Err() != nil {
		s.closing.Store(true)
	}
	if ended, err := s.proc.Ended(); ended {
		if err != nil && (s.mailHolder || errors.Is(err, delivery.ErrEvicted)) { // a mail holder has no app to tell
			s.host.log.Warn("out of a space, without its unread messages", "space", s.name, "keeper", s.mailHolder, "why", err)
		}
		if kept := s.proc.HeldMail(); kept != nil {
			s.host.replaceKeeper(s.name, kept)
		}
		s.end()
	}
}

func (s *process) scheduleReceipts() {
	if s.receipts != nil {
		s.receipts.Reset(delivery.ReceiptDelay)
		return
	}
	s.receipts = time.AfterFunc(delivery.ReceiptDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.proc.SendReceipts()
		s.step()
	})
}

// end closes the port and wakes everybody.
func (s *process) end() {
	s.ended, s.backlog = true, nil
	s.closing.Store(true)
	s.host.closePort(s.port)
	for _, unanswered := range slices.Concat(s.joiners, s.callers) {
		s.sendAbsent(unanswered)
	}
	s.joiners, s.callers = nil, nil
	if s.side != nil {
		s.side.merger.Close()
	}
	for _, timer := range []*time.Timer{s.receipts, s.doubt} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.mail.Raise()
	s.room.Raise()
	s.calls.Raise()
}

func (s *process) sendAbsent(to ownership.Endpoint) {
	s.host.send(to.Node, appendHead(nil, kindAbsent, to.Port, s.port), nil)
}

// abort ends the process at once, and drops its messages. To the processes
// that go on, it has failed.
func (s *process) abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard()
}

func (s *process) discard() {
	if s.ended {
		return
	}
	if s.proc != nil {
		// One witness is enough to have us failed. A second stands in for a
		// first that is going as well.
		members := s.proc.Table().Members()
		for _, m := range members[:min(3, len(members))] {
			if m.Self != s.self {
				s.sendAbsent(m.Endpoint)
			}
		}
		s.proc.Abort()
	}
	s.end()
}
