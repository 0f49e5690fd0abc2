package history

import (
	"context"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// flushTimeout bounds what the history adds to a leave, and lastWordTimeout to one that is out of time.
const flushTimeout, lastWordTimeout = time.Second, 50 * time.Millisecond

// exchange goes as datagrams, which open no link and hold up no leave.
var exchange = rpc.Notice[Message]{Name: "history", Datagram: true}

// Service runs a node's [Replica]. It is safe for concurrent use.
type Service struct {
	net         *routing.Overlay
	members     *discovery.Membership
	stepDue     chan struct{}
	unsubscribe func()
	stop        func()

	mu      cond.Monitor // raised after each step
	replica *Replica
	stepped bool // nothing has happened since the last step
}

// Serve must be called before the overlay starts.
func Serve(net *routing.Overlay, members *discovery.Membership, logger *slog.Logger) *Service {
	self := members.Self()
	s := &Service{net: net, members: members, stepDue: make(chan struct{}, 1), replica: NewReplica(self)}
	exchange.Handle(net.RPC(), func(from peer.ID, m Message) {
		s.update(func(now time.Time) { s.replica.Receive(now, from, m) })
	})
	s.unsubscribe = members.Subscribe(func(m discovery.Member) {
		died := m.State == discovery.Failed && net.HasDied(m.ID)
		s.update(func(now time.Time) {
			if _, present := s.replica.members[m.ID]; present && m.State == discovery.Failed {
				logFailure(logger, self, m, died)
			}
			s.replica.Member(now, m, died)
		})
	})
	return s
}

// logFailure warns only in the log of a node that is there to stay. A command says
// by itself what a failure means for it.
func logFailure(logger *slog.Logger, self, failed discovery.Member, died bool) {
	level := slog.LevelWarn
	if self.Role == discovery.Guest || self.Role == discovery.Child || failed.Role == discovery.Child {
		level = slog.LevelInfo
	}
	logger.Log(context.Background(), level, "a member has failed", "name", failed.Name, "id", failed.ID.Short(), "why", FailureCause(died))
}

// Joined starts the service, once the node has got into its cluster or founded it.
func (s *Service) Joined() {
	s.update(s.replica.Join)
	s.mu.Update(func() { s.stop = cond.Go(context.Background(), s.run) })
}

// Record adds an event of this node, or of a job that it is responsible for. It fills in
// the node and the time, and does not block. A leave passes the event on first.
func (s *Service) Record(e Event) { s.update(func(now time.Time) { s.replica.Record(now, e) }) }

// Cancel records that a job was canceled without its driver.
func (s *Service) Cancel(job, cause string) {
	s.update(func(now time.Time) { s.replica.Cancel(now, job, cause) })
}

// Reconcile is [Replica.Reconcile].
func (s *Service) Reconcile(known map[string]Known) {
	s.update(func(now time.Time) { s.replica.Reconcile(now, known) })
}

// Flush waits until another node has all that this one has. It takes a moment at most, and
// leaves most of the time of ctx to the rest of a leave.
func (s *Service) Flush(ctx context.Context) {
	limit := flushTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = max(lastWordTimeout, min(limit, time.Until(deadline)/4))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	self := s.members.Self() // which may be leaving before the subscribers have heard
	s.update(func(now time.Time) { s.replica.Member(now, self, false) })
	_ = s.mu.Await(ctx, func() bool { return s.stop == nil || s.stepped && s.replica.Flushed() }) // the others then record the leave
}

// Close must not be called while [Service.Joined] is.
func (s *Service) Close() {
	s.unsubscribe()
	var stop func()
	s.mu.Update(func() { stop, s.stop = s.stop, nil })
	if stop != nil {
		stop()
	}
}

func (s *Service) update(change func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(time.Now())
	s.stepped = false
	cond.Offer(s.stepDue, struct{}{})
}

func (s *Service) run(ctx context.Context) {
	for {
		var out []Outgoing
		var due time.Time
		s.mu.Update(func() {
			out, due = s.replica.Step(time.Now())
			s.stepped = true
		})
		for _, o := range out {
			exchange.Send(s.net.RPC(), o.To, o.Message)
		}
		var timer <-chan time.Time
		if !due.IsZero() {
			timer = time.After(time.Until(due))
		}
		select {
		case <-s.stepDue:
		case <-timer:
		case <-ctx.Done():
			return
		}
	}
}
