package control

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/engine"
	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// Jobs is what a server needs of its node's [engine.Engine].
type Jobs interface {
	Jobs() []engine.JobInfo
	Progress(job string) (cell.Progress, bool)
	Cancel(job string) bool
	Abort(cause error)
}

// Server is one member's side of the protocol.
type Server struct {
	net     *overlay.Overlay
	members *discovery.Membership
	jobs    Jobs
	leave   func()

	unsubscribe func()
	stopping    chan struct{} // closed by halt

	left    chan struct{} // closed by Left
	leftErr error

	// These run what is too slow for the overlay's handlers.
	dialling, benches, reporting, answering errgroup.Group

	serveBench func(space string)
	inspectors []Inspector
	meter      *inspect.Meter

	mu        sync.Mutex
	lastCall  uint64
	calls     map[uint64]openCall
	rounds    map[uint64]*round
	published map[string]Program        // those that this node drives
	programs  map[string]engine.JobInfo // those of the whole cluster
	children  map[string]bool           // the member IDs of the processes under this node
	verdicts  []owedVerdict
	stopper   peer.ID // the seed that has halted this node
}

// Serve answers the requests that reach net, which has not been started yet.
// leave begins the node's leave, and does not block.
func Serve(net *overlay.Overlay, members *discovery.Membership, jobs Jobs, leave func()) *Server {
	s := &Server{
		net: net, members: members, jobs: jobs, leave: leave,
		left: make(chan struct{}), stopping: make(chan struct{}),
		calls: map[uint64]openCall{}, published: map[string]Program{}, programs: map[string]engine.JobInfo{},
		rounds: map[uint64]*round{}, children: map[string]bool{}, meter: inspect.NewMeter(),
	}
	s.dialling.SetLimit(maxDialBacks)
	s.benches.SetLimit(maxBenches)
	s.reporting.SetLimit(maxCalls)
	s.answering.SetLimit(maxAnswering)
	net.HandleInquiry(s.receiveInquiry)
	net.Handle(overlay.ChannelControl, s.fromMember)
	net.HandleAsk(s.fromClient)
	s.unsubscribe = members.Subscribe(s.memberChanged)
	return s
}

// Close waits for the server's goroutines. They end with the overlay, so close
// that first.
func (s *Server) Close() {
	s.unsubscribe()
	for _, g := range []*errgroup.Group{&s.dialling, &s.benches, &s.reporting, &s.answering} {
		_ = g.Wait() // they answer with their errors, or have none
	}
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
		case verbStop:
			ans.Fates = s.stop(ctx)
		case verbRoutes:
			ans.Routes = s.routes()
		case verbInspect:
			ans.Cluster = new(inspect.Cluster)
			*ans.Cluster, err = s.Inspect(ctx, *cmp.Or(req.Query, &inspect.Query{}))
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
func (s *Server) perform(from peer.ID, req request) answer {
	switch req.Verb {
	case verbHalt:
		s.halt(from)
	case verbCancel:
		if p, ok := s.ownProgram(req.Target); ok {
			p.Cancel(cell.ErrCanceled)
		} else if !s.jobs.Cancel(req.Target) {
			return answer{Error: fmt.Sprintf("job %s has already ended", req.Target)}
		}
	case verbLeave:
		s.oweVerdict(from, req.Verdict)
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
	driver, ok := s.Driver(id)
	if !ok {
		return fmt.Errorf("no job %q is running: `phx status` lists the jobs", id)
	}
	_, err := s.call(ctx, driver, request{Verb: verbCancel, Target: id})
	return err
}
