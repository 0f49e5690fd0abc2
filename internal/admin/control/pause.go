package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// pauseAnywhere runs on the seed, and passes the request on to the job's driver.
func (s *Server) pauseAnywhere(ctx context.Context, _ peer.ID, p pauseRequest) (rpc.None, error) {
	driver, ok := s.Driver(p.Job)
	switch {
	case ok:
		return call(ctx, s, pauseJob, driver, p)
	case s.detached != nil && slices.ContainsFunc(s.detached.Unfinished(), func(j DetachedJob) bool { return j.ID == p.Job }):
		return rpc.None{}, fmt.Errorf("job %s is between two drivers: try again in a few seconds", p.Job)
	}
	return rpc.None{}, noSuchJob(p.Job)
}

// KeepPause is for a node whose job outlasts it. The job begins as paused says, and keep is
// given each change before `phx pause` or `phx resume` returns. Call it before the job begins.
func (s *Server) KeepPause(paused bool, keep func(ctx context.Context, paused bool) error) {
	s.jobs.PauseAll(paused)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beginPaused, s.keepPause = paused, keep
}

func (s *Server) pauseHere(ctx context.Context, _ peer.ID, p pauseRequest) (rpc.None, error) {
	if !s.pauseProgram(p) && !s.jobs.Pause(p.Job, p.Paused) {
		return rpc.None{}, alreadyEnded(p.Job)
	}
	s.mu.Lock()
	keep := s.keepPause
	s.mu.Unlock()
	if keep == nil {
		return rpc.None{}, nil
	}
	s.jobs.PauseAll(p.Paused) // takes back that of KeepPause
	return rpc.None{}, keep(ctx, p.Paused)
}

// pauseProgram reports whether this node drives the job as a program. Any of its
// processes may drive jobs on cells, and they hear of the pause as all members do.
func (s *Server) pauseProgram(req pauseRequest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.published[req.Job]
	if !ok {
		return false
	}
	p.paused = req.Paused
	s.published[p.ID] = p
	for id := range p.told {
		announce.Send(s.net.RPC(), id, p.announcement())
	}
	return true
}
