package detached

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// cancelTimeout bounds the wait for a leader that can cancel a job.
const cancelTimeout = 25 * time.Second

var errNotLeader = errors.New("the host does not lead the job")

func (s *Server) serveLookUp(_ context.Context, _ peer.ID, job string) (reply lookUpReply, _ error) {
	s.do(func() {
		v := s.table.View(job)
		if reply.Unfinished = v.Job != "" && !v.Ended; v.Record != nil {
			reply.Version, reply.Leads = v.Record.Version(), v.Leader == s.self
		}
	})
	return reply, nil
}

// led returns the record of a job that this host leads, or else nil. It needs the lock.
func (s *Server) led(job string) *record.Record {
	if v := s.table.View(job); v.Leader == s.self {
		return v.Record
	}
	return nil
}

// serveRead hangs up when the log goes on in another process. The caller then asks again.
func (s *Server) serveRead(ctx context.Context, req readRequest, caller rpc.Member[readReply, rpc.None]) {
	var (
		r   *record.Record
		a   *attempt
		log *record.Log
		err error
	)
	s.do(func() {
		if r, a = s.led(req.Job), s.attempts[req.Job]; a != nil {
			log = a.log
		} else if r != nil {
			log, err = s.loadLog(r)
		}
	})
	if r == nil {
		return
	}
	if err != nil {
		log = s.borrowLog(ctx, r, err)
	}
	var reply readReply
	sent, current := int64(-1), true
	news := func() bool {
		now := s.led(req.Job)
		if a != nil {
			current = now != nil && (s.attempts[req.Job] == a || a.final)
		} else {
			current = now != nil && s.attempts[req.Job] == nil && now.Log == r.Log
		}
		if current {
			reply = readReply{Record: *now, Log: log.Since(sent)}
		}
		if !current || log.Revision() > sent || now.Outcome != nil {
			sent = log.Revision()
			return true
		}
		return false
	}
	for s.mu.Await(ctx, news) == nil && current {
		if caller.Send(reply); !req.Follow || reply.Record.Outcome != nil {
			return
		}
	}
}

// serveFetched notes that the user has a job's result.
func (s *Server) serveFetched(ctx context.Context, _ peer.ID, got receipt) (_ rpc.None, err error) {
	err = errNotLeader
	s.do(func() {
		if r := s.led(got.Job); r != nil {
			err = nil
			// The user may have the outcome of the other side of a partition. A failure there does not stand for a result here.
			if r.Outcome != nil && (got.Succeeded || r.Outcome.Code != 0) {
				s.table.Update(got.Job, func(r *record.Record) { r.Delivery = record.Fetched })
			}
		}
	})
	s.awaitCopy(ctx, got.Job)
	return rpc.None{}, err
}

// servePause returns once other hosts know, so that a takeover keeps to it.
func (s *Server) servePause(ctx context.Context, _ peer.ID, p pause) (_ rpc.None, err error) {
	err = fmt.Errorf("job %s is changing its driver: try again in a few seconds", p.Job)
	s.do(func() {
		if a := s.attempts[p.Job]; a != nil && a.id == p.Attempt {
			s.table.Update(p.Job, func(r *record.Record) { r.Paused = p.Paused })
			err = nil
		}
	})
	s.awaitCopy(ctx, p.Job)
	return rpc.None{}, err
}

func (s *Server) serveCopied(ctx context.Context, _ peer.ID, req copyRequest) (rpc.None, error) {
	s.do(func() {
		if a := s.attempts[req.Job]; a != nil {
			cond.Offer(a.saveDue, struct{}{})
		}
	})
	current := false
	err := s.mu.Await(ctx, func() bool {
		a, r, c := s.attempts[req.Job], s.led(req.Job), s.table.Copying(req.Job)
		current = a != nil && a.id == req.Attempt
		return !current || slices.ContainsFunc(r.Checkpoints, named(req.Name)) && (c.Wanted == 0 || c.Current > 0)
	})
	if !current {
		err = errFenced
	}
	return rpc.None{}, err
}

// Unfinished lists the detached jobs that have not ended.
func (s *Server) Unfinished() (jobs []control.DetachedJob) {
	s.do(func() {
		for _, v := range s.table.Views() {
			if !v.Ended && !v.Tentative {
				job := control.DetachedJob{ID: v.Job, App: v.App, Leader: v.Leader}
				if r := v.Record; r != nil {
					job.Priority, job.Paused = r.Spec.Priority, r.Paused
				}
				jobs = append(jobs, job)
			}
		}
	})
	return jobs
}

// Cancel has a job's leader end it, and reports false unless it is a detached job that has not ended.
func (s *Server) Cancel(ctx context.Context, job string) (detached bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, cancelTimeout)
	defer cancel()
	for asked := (peer.ID{}); ; detached = true {
		var v replica.View
		if s.mu.Await(ctx, func() bool {
			v = s.table.View(job)
			return v.Job == "" || v.Ended || v.Leader != peer.ID{} && v.Leader != asked
		}) != nil {
			return true, fmt.Errorf("job %s has no driver that answers: try again when `phx status` names one", job)
		}
		if v.Job == "" || v.Ended {
			return detached, nil
		}
		if _, err := cancelMethod.Call(ctx, s.node.Net().RPC(), v.Leader, job); err == nil {
			return true, nil
		}
		asked = v.Leader
	}
}

// serveCancel returns once other hosts have the outcome, so that none takes the job over.
func (s *Server) serveCancel(ctx context.Context, _ peer.ID, job string) (rpc.None, error) {
	s.do(func() {
		if a := s.attempts[job]; a != nil {
			a.cancel(cell.ErrCanceled)
		} else if r := s.led(job); r != nil && r.Outcome == nil {
			s.table.Update(job, func(r *record.Record) { r.Outcome = canceled(*r, cell.ErrCanceled) })
			s.recordEnd(*s.table.View(job).Record)
		}
	})
	var r *record.Record
	if err := s.mu.Await(ctx, func() bool { r = s.led(job); return r == nil || r.Outcome != nil }); err != nil || r == nil {
		return rpc.None{}, errNotLeader
	}
	s.awaitCopy(ctx, job)
	return rpc.None{}, nil
}
