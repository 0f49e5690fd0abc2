package control

import (
	"context"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// pauseAnywhere runs on the seed, and passes the request on to the job's driver.
func (s *Server) pauseAnywhere(ctx context.Context, _ peer.ID, p pauseRequest) (rpc.None, error) {
	driver, ok := s.Driver(p.Job)
	if !ok {
		return rpc.None{}, noSuchJob(p.Job)
	}
	return call(ctx, s, pauseJob, driver, p)
}

func (s *Server) pauseHere(_ context.Context, _ peer.ID, p pauseRequest) (_ rpc.None, err error) {
	if !s.pauseProgram(p) && !s.jobs.Pause(p.Job, p.Paused) {
		err = alreadyEnded(p.Job)
	}
	return rpc.None{}, err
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
