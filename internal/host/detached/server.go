package detached

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/remote"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// maxJobs bounds those that a member runs at once.
	maxJobs = 64
	// listingEvery is how often a member looks whether a new job has begun.
	listingEvery = 10 * time.Millisecond
)

// Config is what a member needs to run jobs.
type Config struct {
	Node  Node
	Fetch func(context.Context, distribution.Blob, peer.ID) (path string, release func(), err error)
	// Scratch, if set, takes the place of the user's cache folder.
	Scratch string
	// Refuse has it run no job, and keep no copy.
	Refuse bool
}

// Parts are the parts of its node that a Server needs.
type Parts struct {
	Net     *routing.Overlay
	Members *discovery.Membership
	Control *control.Server
	Logger  *slog.Logger
	Token   string
}

// Server is a member's side. It is a service of its node, whose leave waits for its jobs.
type Server struct {
	cfg   Config
	parts Parts
	store *store

	life    context.Context
	kill    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	jobs    map[string]*job
	recent  []string // the last jobs whose ends it has saved
	leaving bool
}

// Serve offers to run jobs, and answers for their records.
func Serve(p Parts, cfg Config) *Server {
	s := &Server{cfg: cfg, parts: p, store: clusterStore(cfg.Scratch, p.Token), jobs: map[string]*job{}}
	s.life, s.kill = context.WithCancel(context.Background())
	service.Handle(p.Net.RPC(), s.serve)
	return s
}

// Drain takes no more jobs, and waits for those that are running. It interrupts
// them when ctx ends.
func (s *Server) Drain(ctx context.Context) error {
	var errs []error
	for _, j := range s.shut() {
		select {
		case <-j.ended:
		case <-s.parts.Control.Stopping(): // it has missed the stop by starting so late
			j.interrupt(errors.New("`phx stop` has ended the cluster"))
		case <-ctx.Done():
			if j.hasEnded() {
				continue
			}
			j.interrupt(fmt.Errorf("%s, which drove the job, left before its end", j.member))
			errs = append(errs, fmt.Errorf("job %s, which was detached on this node, had not finished: %w", j.id, ctx.Err()))
		}
	}
	return errors.Join(errs...)
}

// Waiting names the jobs that are running.
func (s *Server) Waiting() (phrases []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		if !s.jobs[id].hasEnded() {
			phrases = append(phrases, fmt.Sprintf("job %s: its end, since it was detached on this node", id))
		}
	}
	return phrases
}

// Leave follows Drain. It waits for the last records, and passes recent ones on.
func (s *Server) Leave(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)/2, s.kill).Stop()
	}
	s.running.Wait()
	s.bequeath()
	return nil
}

// Close kills the jobs.
func (s *Server) Close() {
	for _, j := range s.shut() {
		j.interrupt(fmt.Errorf("%s, which drove the job, was stopped", j.member))
	}
	s.kill()
	s.running.Wait()
}

func (s *Server) shut() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = true
	return slices.Collect(maps.Values(s.jobs))
}

func (s *Server) serve(ctx context.Context, ch rpc.Member[reply, request]) {
	req, err := ch.Receive()
	var last reply
	switch {
	case err != nil:
		return
	case req.Start != nil:
		last, err = s.begin(ctx, *req.Start, ch.Conn.Peer())
	case req.Keep != nil && s.cfg.Refuse:
		err = remote.ErrNoExec
	case req.Keep != nil:
		err = s.save(*req.Keep)
	default:
		last, err = s.read(ctx, ch, req)
	}
	if err != nil {
		last.Error = err.Error()
	}
	ch.Send(last)
}

// begin starts a job, and returns once it has begun. If it fails before that, the
// caller gets the record, and nobody keeps it.
func (s *Server) begin(ctx context.Context, spec Spec, caller peer.ID) (reply, error) {
	jobCtx, interrupt := context.WithCancelCause(context.Background())
	j := &job{id: spec.Job, member: s.parts.Members.Self().Name, interrupt: interrupt, ended: make(chan struct{}), revision: 1}
	if err := s.admit(j); err != nil {
		interrupt(nil)
		return reply{}, err
	}
	s.running.Go(func() { s.run(jobCtx, j, spec, caller) })
	if !s.awaitListing(ctx, j) {
		defer s.release(j)
		interrupt(nil)
		<-j.ended
		return reply{Record: new(j.record(0, tailBytes))}, nil
	}
	saved := s.secure(j)
	go func() {
		defer s.release(j)
		s.tend(j, saved)
	}()
	return reply{}, nil
}

// awaitListing reports whether the job has begun: the cluster lists it, and so
// its command line and its inputs have passed their checks.
func (s *Server) awaitListing(ctx context.Context, j *job) bool {
	tick := time.NewTicker(listingEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if _, listed := s.parts.Control.Driver(j.id); listed {
				return true
			}
		case <-j.ended:
			return j.outcome.Code == 0 || j.outcome.JSON != nil
		case <-ctx.Done():
			return false // nobody would learn its ID
		}
	}
}

func (s *Server) admit(j *job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.cfg.Refuse:
		return remote.ErrNoExec
	case s.leaving:
		return remote.ErrLeaving
	case s.jobs[j.id] != nil:
		return fmt.Errorf("job %s is running already", j.id)
	case len(s.jobs) >= maxJobs:
		return fmt.Errorf("refused: the member has %d detached jobs already", maxJobs)
	}
	s.jobs[j.id] = j
	s.running.Add(1)
	return nil
}

func (s *Server) release(j *job) {
	defer s.running.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !j.unsaved {
		delete(s.jobs, j.id)
	}
}

// read sends what is new of a record, and with Follow goes on until the job's
// end. It returns the last part.
func (s *Server) read(ctx context.Context, ch rpc.Member[reply, request], req request) (reply, error) {
	s.mu.Lock()
	j := s.jobs[req.Job]
	s.mu.Unlock()
	if j == nil {
		r, err := s.store.load(req.Job)
		if r != nil {
			r.Log = slices.DeleteFunc(r.Log, func(e Entry) bool { return e.Revision <= req.After })
		}
		return reply{Record: r}, err
	}
	for after := req.After; ; {
		r := j.record(after, logBytes)
		part := reply{Record: &r, Running: r.Outcome == nil}
		if !req.Follow || !part.Running {
			return part, nil
		}
		ch.Send(part)
		if after = r.Revision; j.awaitChange(ctx, after) != nil {
			return reply{}, rpc.ErrGone
		}
	}
}
