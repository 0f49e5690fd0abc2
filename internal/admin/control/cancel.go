package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// cancelAnywhere runs on the seed. It passes the request on to the host that leads a detached job, or
// else to the job's driver. If that does not answer, and the members would wait for it, they end the job without it.
func (s *Server) cancelAnywhere(ctx context.Context, _ peer.ID, job string) (rpc.None, error) {
	if s.detached != nil {
		if isDetached, err := s.detached.Cancel(ctx, job); isDetached {
			return rpc.None{}, err
		}
	}
	driver, ok := s.Driver(job)
	if !ok {
		return rpc.None{}, noSuchJob(job)
	}
	awaited := s.member(driver).DriverWait > 0
	none, err := call(ctx, s, cancelJob, driver, job)
	if !awaited || !errors.Is(err, errSilent) {
		return none, err
	}
	s.history.Cancel(job, "`phx cancel` has ended it while its driver was away")
	for _, m := range s.members.Members() {
		abandon.Send(s.net.RPC(), m.ID, abandonedJob{ID: job, Driver: driver})
	}
	return none, nil
}

func noSuchJob(job string) error {
	return fmt.Errorf("no job %q is running: `phx status` lists the jobs", job)
}

func alreadyEnded(job string) error { return fmt.Errorf("job %s has already ended", job) }

func (s *Server) cancelHere(_ context.Context, _ peer.ID, job string) (_ rpc.None, err error) {
	if !s.cancel(job) {
		err = alreadyEnded(job)
	}
	return rpc.None{}, err
}

// cancel ends a job, and reports whether this node drives it.
func (s *Server) cancel(job string) bool {
	s.mu.Lock()
	p, isProgram := s.published[job]
	s.mu.Unlock()
	if isProgram {
		p.Cancel(cell.ErrCanceled)
	}
	return isProgram || s.jobs.Cancel(job)
}

// receiveAbandon stops waiting for a job's driver and its first process. They then fail, which
// ends the job here. A driver that comes back gets the notice too, or it would recover the job.
func (s *Server) receiveAbandon(_ peer.ID, job abandonedJob) {
	if job.Driver == s.net.ID() {
		s.cancel(job.ID)
		return
	}
	s.mu.Lock()
	s.abandoned[job.Driver] = job
	s.mu.Unlock()
	for _, m := range s.others(func(m discovery.Member) bool { return m.ID == job.Driver || m.Job() == job.ID }) {
		s.members.Abandon(m.ID)
	}
}

// tellIfAbandoned tells a driver that is back of the end of its job. The caller holds mu.
func (s *Server) tellIfAbandoned(m discovery.Member) {
	switch job, ok := s.abandoned[m.ID]; {
	case !ok:
	case s.net.HasEnded(m.ID):
		delete(s.abandoned, m.ID)
	case m.State == discovery.Alive:
		abandon.Send(s.net.RPC(), m.ID, job)
	}
}

// EndJobs ends the jobs that this node drives, and has it take no more. It does not block.
func (s *Server) EndJobs(cause error) {
	for _, p := range s.ownPrograms() {
		p.Cancel(cause)
	}
	s.jobs.Abort(cause)
}
