package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/cond"
)

const (
	leaveNoteEvery = 3 * time.Second
	// lastMessages is what a leave waits for once its jobs and spaces are through.
	lastMessages = "the other nodes to acknowledge its last messages"
)

// Leave takes the node out of its cluster without loss, and closes it. It has until
// ctx's deadline, or else Config.LeaveTimeout. A node leaves once: later calls wait
// for that leave, and return its result.
func (n *Node) Leave(ctx context.Context) error {
	if n.beginLeave(ctx) {
		<-n.left
		return n.leaveErr
	}
	select {
	case <-n.left:
		return n.leaveErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// LeaveWithin is [Node.Leave] with a time limit, for a caller that has no use for the result.
func (n *Node) LeaveWithin(limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = n.Leave(ctx) // a later call of Leave still returns it
}

// Suspend is for a process that is told to stop while it drives jobs. Those with a checkpoint
// folder write a last checkpoint, within [SuspendTime] or until ctx ends. The caller then ends them.
func (n *Node) Suspend(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, SuspendTime(n.cfg.LeaveTimeout))
	defer cancel()
	n.engine.Suspend(ctx)
}

// SuspendTime is the part of a leave's time that last checkpoints may take. The rest is for the exit.
func SuspendTime(leaveTimeout time.Duration) time.Duration { return leaveTimeout / 5 * 4 }

// Leaving returns a channel that is closed when the node begins to leave.
func (n *Node) Leaving() <-chan struct{} { return n.leaving.Done() }

// OnLeave calls f in a goroutine when the node begins to leave, unless stop is called first.
func (n *Node) OnLeave(f func()) (stop func() bool) { return context.AfterFunc(n.leaving, f) }

// Done returns a channel that is closed when the node has left, or was closed.
func (n *Node) Done() <-chan struct{} { return n.left }

// Held returns the bytes that a leave would have to hand over.
func (n *Node) Held() int64 {
	held := n.engine.Held()
	for _, s := range n.services {
		if s, ok := s.(interface{ Held() int64 }); ok {
			held += s.Held()
		}
	}
	return held
}

// Driving reports whether a service drives a job, which a leave would wait for.
func (n *Node) Driving() bool {
	return slices.ContainsFunc(n.services, func(s Service) bool {
		d, ok := s.(drainer)
		return ok && len(d.Waiting()) > 0
	})
}

// ExplainLeave gives the history the cause of the leave that is about to begin. The first cause counts.
func (n *Node) ExplainLeave(cause string) { n.leaveCause.CompareAndSwap(nil, &cause) }

// leaveOnRequest begins a leave that another process has asked for.
func (n *Node) leaveOnRequest() {
	select {
	case <-n.control.Stopping():
		n.ExplainLeave("`phx stop` has ended the cluster")
	default:
		n.ExplainLeave("`phx leave` asked it to")
	}
	n.beginLeave(context.Background())
}

// recordEnd tells the history how the node goes, and passes on what else it has recorded.
func (n *Node) recordEnd(ctx context.Context, kind history.Kind, cause string) {
	if history.Notable(n.members.Self()) {
		n.history.Record(history.Event{Kind: kind, Cause: cause})
	}
	n.history.Flush(ctx)
}

// beginLeave reports whether this call began the leave. It does not block.
func (n *Node) beginLeave(ctx context.Context) (began bool) {
	n.leaveOnce.Do(func() {
		began = true
		n.ExplainLeave("its program asked it to")
		n.setLeaving()
		go func() {
			defer close(n.left)
			err := n.handOver(ctx)
			n.control.Left(err)
			n.leaveErr = errors.Join(err, n.shutdown())
		}()
	})
	return began
}

// handOver is the leave itself: first the drain, and then the departure.
func (n *Node) handOver(ctx context.Context) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(n.cfg.LeaveTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()

	began := time.Now()
	n.members.SetLeaving()
	defer cond.Go(ctx, n.logLeave)()

	// The node's own jobs get half of the time, so that waiting for them in
	// vain does not cost other people's jobs their cells.
	drainCtx, stop := context.WithTimeout(ctx, time.Until(deadline)/2)
	drainErr := n.drain(drainCtx)
	stop()
	if drainErr != nil {
		n.control.Drained(oneLineError{drainErr})
	}

	err := n.depart(ctx)
	switch {
	case err != nil && n.life.Err() != nil:
		return fmt.Errorf("the leave was cut short: %w", ErrClosed)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the leave ran out of time after %v, so the others see this node fail: %w", deadline.Sub(began).Round(10*time.Millisecond), oneLineError{err})
	case err != nil:
		return fmt.Errorf("the leave did not finish, so the others see this node fail: %w", oneLineError{err})
	case drainErr != nil:
		return fmt.Errorf("left before the node's own jobs had ended: %w", oneLineError{drainErr})
	}
	return nil
}

// drain waits for the jobs that the node and its services drive.
func (n *Node) drain(ctx context.Context) error {
	parts := []func(context.Context) error{n.engine.Drain, n.tasks.Drain}
	for _, s := range n.services {
		if d, ok := s.(drainer); ok {
			parts = append(parts, d.Drain)
		}
	}
	return inParallel(ctx, parts)
}

func inParallel(ctx context.Context, parts []func(context.Context) error) error {
	return errors.Join(cond.Map(parts, func(part func(context.Context) error) error { return part(ctx) })...)
}

// depart hands over the cells, the spaces' IDs and the services' work, in
// parallel so that none uses up another's time. A node that could not hand everything
// over says no goodbye: the others must see it fail, and so learn that something
// was lost.
func (n *Node) depart(ctx context.Context) error {
	parts := []func(context.Context) error{n.engine.Leave, n.tasks.Leave, n.spaces.Leave}
	for _, s := range n.services {
		parts = append(parts, s.Leave)
	}
	if err := inParallel(ctx, parts); err != nil {
		n.recordEnd(ctx, history.Failed, fmt.Sprintf("%s, but its leave did not finish: %v", *n.leaveCause.Load(), oneLineError{err}))
		return err
	}
	n.recordEnd(ctx, history.Left, *n.leaveCause.Load())
	if err := n.members.Leave(ctx); err != nil {
		return fmt.Errorf("it was waiting for %s: %w", lastMessages, err)
	}
	return nil
}

// logLeave logs now and then what the leave is waiting for, until ctx ends.
func (n *Node) logLeave(ctx context.Context) {
	deadline, _ := ctx.Deadline() // every leave has one
	for cond.Sleep(ctx, leaveNoteEvery) == nil {
		what := strings.Join(n.waiting(), "; ")
		n.cfg.Logger.Warn("still leaving", "waiting_for", cmp.Or(what, lastMessages), "time_left", time.Until(deadline).Round(time.Second))
	}
}

func (n *Node) waiting() []string {
	var driven, others []string
	for _, s := range n.services {
		switch s := s.(type) {
		case drainer:
			driven = append(driven, s.Waiting()...)
		case waiter:
			others = append(others, s.Waiting()...)
		}
	}
	if len(driven) > 0 {
		return driven // the hand-over has not begun
	}
	return slices.Concat(n.engine.Waiting(), n.tasks.Waiting(), n.spaces.Waiting(), others)
}

// oneLineError has joined errors read as one sentence.
type oneLineError struct{ error }

func (e oneLineError) Unwrap() error { return e.error }

func (e oneLineError) Error() string {
	return strings.NewReplacer("\n", "; ", ": "+context.DeadlineExceeded.Error(), "").Replace(e.error.Error())
}
