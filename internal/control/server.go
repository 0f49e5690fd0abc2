package control

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/engine"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/vnode/cell"
)

// Jobs is what a server needs of its node's [engine.Engine].
type Jobs interface {
	Jobs() []engine.JobInfo
	Progress(job string) (cell.Progress, bool)
	Cancel(job string) bool
}

// Server is one member's side of the protocol.
type Server struct {
	net     *overlay.Overlay
	members *discovery.Membership
	jobs    Jobs
	leave   func()

	left    chan struct{} // closed by Left
	leftErr error

	// dialling runs the dial-backs, which are too slow for the overlay's handler.
	dialling   errgroup.Group
	benches    errgroup.Group
	serveBench func(space string)

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]chan answer
}

// Serve answers the requests that reach net, which has not been started yet.
// leave begins the node's leave, and does not block.
func Serve(net *overlay.Overlay, members *discovery.Membership, jobs Jobs, leave func()) *Server {
	s := &Server{
		net: net, members: members, jobs: jobs, leave: leave,
		left: make(chan struct{}), calls: map[uint64]chan answer{},
	}
	s.dialling.SetLimit(maxDialBacks)
	s.benches.SetLimit(maxBenches)
	net.Handle(overlay.ChannelControl, s.fromMember)
	net.HandleAsk(s.fromClient)
	return s
}

// Close waits for the server's goroutines. They end with the overlay, so close
// that first.
func (s *Server) Close() {
	_ = s.dialling.Wait() // they answer with their errors
	_ = s.benches.Wait()  // they have none
}

func (s *Server) fromClient(ctx context.Context, data []byte) []byte {
	var req request
	var ans answer
	err := json.Unmarshal(data, &req)
	if err == nil {
		switch req.Verb {
		case verbStatus:
			ans.Status = s.status(ctx)
		case verbLeave:
			err = s.drain(ctx, req.Target)
		case verbCancel:
			err = s.cancel(ctx, req.Target)
		case verbRoutes:
			ans.Routes = s.routes()
		case verbPing:
			ans.Path, err = s.ping(ctx, req.Target)
		case verbBench:
			err = s.bench(ctx, req)
		case verbDialBack:
			ans.Reach = s.dialBackFromAll(ctx, req)
		default:
			err = s.unknown(req.Verb)
		}
	}
	if err != nil {
		ans.Error = err.Error()
	}
	return encode(ans)
}

// perform does what another member, or this one, has passed on to this node.
// It runs in the overlay's handler, so it does not block.
func (s *Server) perform(req request) answer {
	switch req.Verb {
	case verbProgress:
		if p, ok := s.jobs.Progress(req.Target); ok {
			return answer{Job: describe(p)}
		}
	case verbCancel:
		if !s.jobs.Cancel(req.Target) {
			return answer{Error: fmt.Sprintf("job %s has already ended", req.Target)}
		}
	case verbLeave:
		s.leave()
	case verbBench:
		if err := s.startBench(req.Space); err != nil {
			return answer{Error: err.Error()}
		}
	case verbPing: // the answer is all that it asks for
	default:
		return answer{Error: s.unknown(req.Verb).Error()}
	}
	return answer{}
}

func (s *Server) unknown(v verb) error {
	return fmt.Errorf("%s does not know the request %q: run the same version of phx everywhere", s.members.Self().Name, v)
}

func (s *Server) cancel(ctx context.Context, id string) error {
	jobs := s.jobs.Jobs()
	i := slices.IndexFunc(jobs, func(j engine.JobInfo) bool { return j.ID == id })
	if i < 0 {
		return fmt.Errorf("no job %q is running: `phx status` lists the jobs", id)
	}
	_, err := s.call(ctx, jobs[i].Driver, request{Verb: verbCancel, Target: id})
	return err
}
