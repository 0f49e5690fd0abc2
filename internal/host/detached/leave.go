package detached

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
)

var errNoTime = errors.New("the host had no time left for a last checkpoint")

// Drain has the jobs that this host drives take a last checkpoint, while it still has its
// cells. It ends those that have not by the end of ctx.
func (s *Server) Drain(ctx context.Context) error {
	s.do(func() {
		s.table.Leave()
		for _, a := range s.attempts {
			if s.stopping() { // the job started too late to be stopped with the rest
				a.cancel(control.ErrStopped)
			}
		}
	})
	s.work.BeginLeave()
	if s.mu.Await(ctx, func() bool { return len(s.attempts) == 0 }) != nil {
		s.do(func() {
			for job, a := range s.attempts {
				s.node.Config().Logger.Warn("a detached job goes back to its last whole checkpoint; see --leave-timeout", "job", job)
				a.end(errNoTime)
			}
		})
	}
	return nil
}

// Leave waits until hosts that stay have copies of this one's jobs. It does not fail if time
// runs out: the jobs have other copies, and a failure would cost the node its goodbye.
func (s *Server) Leave(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/5, 2*time.Second)))
		defer cancel()
	}
	_ = s.work.Wait(ctx) // if it runs out, so does the rest
	_ = s.mu.Await(ctx, func() bool { return len(s.attempts) == 0 && (s.stopping() || len(s.table.HandingOver()) == 0) })

	var kept []string
	s.do(func() {
		for _, v := range s.table.Views() {
			if v.Record != nil && v.Leader == s.self && !v.Record.Settled() {
				kept = append(kept, v.Job)
			}
		}
	})
	if s.stopping() { // all hosts keep what they have, which should have the outcomes
		cond.Map(kept, func(job string) bool { s.awaitCopy(ctx, job); return true })
	} else if len(kept) > 0 {
		s.node.Config().Logger.Warn("no other host has taken these detached jobs, so they wait on this disk for the next host that starts here", "jobs", kept)
	}
	return nil
}

func (s *Server) stopping() bool {
	select {
	case <-s.node.Control().Stopping():
		return true
	default:
		return false
	}
}

// Held returns the bytes of the files that a leave would have to hand over.
func (s *Server) Held() (bytes int64) {
	s.do(func() {
		for _, job := range s.table.HandingOver() {
			for _, b := range s.table.View(job).Record.Needed() {
				bytes += b.Size
			}
		}
	})
	return bytes
}

// Waiting says what a leave waits for.
func (s *Server) Waiting() (phrases []string) {
	s.do(func() {
		for _, job := range slices.Sorted(maps.Keys(s.attempts)) {
			phrases = append(phrases, fmt.Sprintf("job %s: its last checkpoint, since this host drives it", job))
		}
		if len(phrases) > 0 || s.work.Leaving.Err() == nil {
			return
		}
		for _, job := range s.table.HandingOver() {
			phrases = append(phrases, fmt.Sprintf("job %s: the hand-over of its files", job))
		}
	})
	return phrases
}
