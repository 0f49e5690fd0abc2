package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// maxJobs bounds those that a member runs at once.
	maxJobs = 64
	// listingEvery is how often a member looks whether a new job has begun.
	listingEvery = 10 * time.Millisecond
)

// Server is a member's side. It is a service of its node, whose leave waits for its jobs.
type Server struct {
	files *distribution.Service
	node  *node.Node
	store *store
	work  *host.Supervisor

	mu     sync.Mutex
	jobs   map[string]*job
	recent []string // the last jobs whose outcomes it has saved
}

// Serve offers to run jobs, and to read and keep records. scratch, if set, takes the place
// of the user's cache folder. With noExec, the member runs no job, and keeps no copy of a record.
func Serve(n *node.Node, files *distribution.Service, scratch string, noExec bool) *Server {
	s := &Server{files: files, node: n, store: clusterStore(scratch, n.Config().Token), work: host.NewSupervisor(noExec), jobs: map[string]*job{}}
	e := n.Net().RPC()
	startService.Handle(e, s.serveStart)
	readService.Handle(e, s.serveRead)
	lookUpMethod.Handle(e, s.serveLookUp)
	saveMethod.Handle(e, func(_ context.Context, _ peer.ID, r Record) (rpc.None, error) {
		if noExec {
			return rpc.None{}, host.ErrNoExec
		}
		return rpc.None{}, s.save(r)
	})
	return s
}

// Drain takes no more jobs, and waits for those that are running. It interrupts
// them when ctx ends.
func (s *Server) Drain(ctx context.Context) error {
	s.work.BeginLeave()
	var errs []error
	for _, j := range s.unfinished() {
		select {
		case <-j.ended:
		case <-s.node.Control().Stopping(): // the job started too late to be stopped with the rest
			j.interrupt(errors.New("`phx stop` has ended the cluster"))
		case <-ctx.Done():
			if !j.hasEnded() {
				j.interrupt(fmt.Errorf("%s, which drove the job, left before its end", j.member))
				errs = append(errs, fmt.Errorf("job %s, which was detached on this node, had not finished: %w", j.id, ctx.Err()))
			}
		}
	}
	return errors.Join(errs...)
}

// Waiting names the jobs that are running.
func (s *Server) Waiting() (phrases []string) {
	for _, j := range s.unfinished() {
		phrases = append(phrases, fmt.Sprintf("job %s: its end, since it was detached on this node", j.id))
	}
	return phrases
}

// Leave follows Drain. It waits for the last records, and hands recent ones off.
func (s *Server) Leave(ctx context.Context) error {
	defer s.work.KillHalfway(ctx)()
	defer s.handOff()
	return s.work.Wait(context.Background())
}

// Close kills the jobs.
func (s *Server) Close() {
	s.work.BeginLeave()
	for _, j := range s.unfinished() {
		j.interrupt(fmt.Errorf("%s, which drove the job, was stopped", j.member))
	}
	s.work.Close()
}

// unfinished returns the jobs that have no outcome yet, in the order of their IDs.
func (s *Server) unfinished() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs := slices.SortedFunc(maps.Values(s.jobs), func(a, b *job) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(jobs, (*job).hasEnded)
}

// serveStart starts a job, replies once it has begun, and then saves its record until it
// has ended. If it fails before it begins, the caller gets the record, and nobody keeps it.
func (s *Server) serveStart(ctx context.Context, spec Spec, caller rpc.Member[reply, rpc.None]) {
	jobCtx, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	j := &job{id: spec.Job, member: s.node.Name(), interrupt: interrupt, ended: make(chan struct{}), revision: 1}
	done, err := s.admit(j)
	if err != nil {
		caller.Send(reply{Error: err.Error()})
		return
	}
	defer done()
	go s.run(jobCtx, j, spec, caller.Conn.Peer())
	if !s.awaitListing(ctx, j) {
		interrupt(nil)
		<-j.ended
		caller.Send(reply{Record: new(j.record(0, partialLogBytes))})
		return
	}
	saved := s.saveAndCopy(j)
	caller.Send(reply{})
	caller.Close()
	// It is saved even without a change, as the members that had the copies may have gone.
	for tick := time.Tick(saveEvery); saved.Outcome == nil; saved = s.saveAndCopy(j) {
		select {
		case <-tick:
		case <-j.ended:
		}
	}
}

// awaitListing reports whether the job has begun: the cluster lists it, and so
// its command line and its inputs have passed their checks.
func (s *Server) awaitListing(ctx context.Context, j *job) bool {
	for tick := time.Tick(listingEvery); ; {
		select {
		case <-tick:
			if _, listed := s.node.Control().Driver(j.id); listed {
				return true
			}
		case <-j.ended:
			return j.outcome.Code == 0 || j.outcome.JSON != nil
		case <-ctx.Done():
			return false // nobody would learn its ID
		}
	}
}

// admit lists a job until done is called, or for good if its outcome could not be saved.
func (s *Server) admit(j *job) (done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[j.id] != nil {
		return nil, fmt.Errorf("job %s is running already", j.id)
	} else if len(s.jobs) >= maxJobs {
		return nil, fmt.Errorf("refused: the member has %d detached jobs already", maxJobs)
	}
	workDone, err := s.work.Admit(j.id)
	if err != nil {
		return nil, err
	}
	s.jobs[j.id] = j
	return func() {
		defer workDone()
		s.mu.Lock()
		defer s.mu.Unlock()
		if !j.unsaved {
			delete(s.jobs, j.id)
		}
	}, nil
}

// job returns nil unless this member has the job in memory.
func (s *Server) job(id string) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[id]
}

func (s *Server) serveLookUp(_ context.Context, _ peer.ID, id string) (revision int64, err error) {
	if s.job(id) != nil {
		return newest, nil
	}
	r, err := s.store.load(id)
	if r == nil {
		return 0, err
	} else if r.Outcome != nil {
		return newest, nil
	}
	return r.Revision, nil
}

func (s *Server) serveRead(ctx context.Context, q query, caller rpc.Member[reply, rpc.None]) {
	if j := s.job(q.Job); j != nil {
		for {
			r := j.record(q.After, logBytes)
			caller.Send(reply{Record: &r, Running: r.Outcome == nil})
			if !q.Follow || r.Outcome != nil || j.mu.Await(ctx, func() bool { return j.revision > r.Revision }) != nil {
				return
			}
			q.After = r.Revision
		}
	}
	r, err := s.store.load(q.Job)
	if err != nil {
		caller.Send(reply{Error: err.Error()})
		return
	} else if r != nil {
		r.Log = slices.DeleteFunc(r.Log, func(e Entry) bool { return e.Revision <= q.After })
	}
	caller.Send(reply{Record: r})
}
