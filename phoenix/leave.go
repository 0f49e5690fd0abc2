package phoenix

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// withdrawTimeout bounds the leave of a node whose start failed.
const withdrawTimeout = 2 * time.Second

// Leave takes the node out of its cluster without loss, and closes it. It waits
// for the jobs that the node drives, and hands its cells, IDs and messages to
// nodes that stay.
//
// The time for that ends with ctx, or after [Config.LeaveTimeout] if ctx has no
// deadline. Shortly before, the node gives up the IDs that it still holds,
// which fails the jobs whose cells they are. It is closed in any case.
//
// A node leaves once. Later calls wait for that leave, and return its result.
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

// Leaving returns a channel that is closed when the node begins to leave,
// through [Node.Leave] or because somebody ran `phx leave`. Call Leave to wait
// for the end.
func (n *Node) Leaving() <-chan struct{} { return n.leaving }

// beginLeave reports whether this call began the leave. It does not block.
func (n *Node) beginLeave(ctx context.Context) (began bool) {
	n.leaveOnce.Do(func() {
		began = true
		close(n.leaving)
		go func() {
			defer close(n.left)
			err := n.handOver(ctx)
			n.control.Left(err)
			n.leaveErr = errors.Join(err, n.shutdown())
		}()
	})
	return began
}

func (n *Node) handOver(ctx context.Context) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(n.leaveTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()

	n.members.SetLeaving()

	// The node's own jobs get half of the time, so that waiting for them in
	// vain does not cost other people's jobs their cells.
	drainCtx, stop := context.WithTimeout(ctx, time.Until(deadline)/2)
	drainErr := n.engine.Drain(drainCtx)
	stop()

	// A node that could not hand everything over says no goodbye: the others
	// must see it fail, and so learn that something was lost.
	err := errors.Join(n.engine.Leave(ctx), n.spaces.Leave(ctx))
	if err == nil {
		err = n.members.Leave(ctx)
	}
	switch {
	case err != nil && n.life.Err() != nil:
		return fmt.Errorf("the leave was cut short: %w", ErrClosed)
	case err != nil:
		return fmt.Errorf("the leave did not finish: %w", err)
	case drainErr != nil:
		return fmt.Errorf("left before the node's own jobs had ended: %w", drainErr)
	}
	return nil
}

// withdraw ends a node whose join failed. A join that was interrupted may have
// got far enough for the node to be given cells, so it leaves if it is not alone.
func (n *Node) withdraw() {
	if len(n.members.Members()) > 1 {
		ctx, cancel := context.WithTimeout(context.Background(), withdrawTimeout)
		defer cancel()
		_ = n.Leave(ctx) // the join's error is the one to report
	}
	n.Close()
}
