package control

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// cancelAnywhere runs on the seed, and passes the request on to the job's driver.
func (s *Server) cancelAnywhere(ctx context.Context, _ peer.ID, job string) (rpc.None, error) {
	driver, ok := s.Driver(job)
	if !ok {
		return rpc.None{}, fmt.Errorf("no job %q is running: `phx status` lists the jobs", job)
	}
	return call(ctx, s, cancelJob, driver, job)
}

func (s *Server) cancelHere(_ context.Context, _ peer.ID, job string) (_ rpc.None, err error) {
	s.mu.Lock()
	p, isProgram := s.published[job]
	s.mu.Unlock()
	if isProgram {
		p.Cancel(cell.ErrCanceled)
	} else if !s.jobs.Cancel(job) {
		err = fmt.Errorf("job %s has already ended", job)
	}
	return rpc.None{}, err
}
