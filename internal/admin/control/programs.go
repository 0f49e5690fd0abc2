package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing/peer"
)

// Program is the job of a shipped program. It may have no cells, and then the
// engine does not know of it. Its functions must not block.
type Program struct {
	ID, App  string
	Priority int
	// Cancel ends the job, for cell.ErrCanceled or [ErrStopped].
	Cancel func(cause error)
	// Waiting, if set, says what the job is waiting for.
	Waiting func() string

	began  time.Time
	paused bool
	told   map[peer.ID]bool // the members that know of it
}

func (p Program) announcement() announcement {
	return announcement{Job: p.ID, App: p.App, Paused: p.paused}
}

// describe returns the program as a job. It has no state while it runs, as that is up to its cells.
func (p Program) describe() inspect.Job {
	job := inspect.Job{ID: p.ID, App: p.App, Program: true, Priority: p.Priority, AgeSeconds: time.Since(p.began).Seconds()}
	if p.paused {
		job.State, job.Waiting = inspect.Paused, inspect.ForResume
	} else if p.Waiting != nil {
		if job.Waiting = p.Waiting(); job.Waiting != "" {
			job.State = inspect.Queued
		}
	}
	return job
}

// Publish tells every member, also those that join later, of a program that this node
// drives. They list it until withdraw is called.
func (s *Server) Publish(p Program) (withdraw func()) {
	p.began, p.told = time.Now(), map[peer.ID]bool{}
	s.mu.Lock()
	p.paused = s.beginPaused
	s.published[p.ID] = p
	s.mu.Unlock()
	select {
	case <-s.stopping:
		p.Cancel(ErrStopped)
	default:
	}

	told := p.told // under s.mu, and nil once withdrawn
	unsubscribe := s.members.Subscribe(func(m discovery.Member) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m.State.Gone() {
			delete(told, m.ID)
		} else if told != nil && !told[m.ID] {
			told[m.ID] = true
			announce.Send(s.net.RPC(), m.ID, s.published[p.ID].announcement())
		}
	})
	return func() {
		unsubscribe()
		s.mu.Lock()
		defer s.mu.Unlock()
		for id := range told {
			announce.Send(s.net.RPC(), id, announcement{Job: p.ID, Ended: true})
		}
		told = nil
		delete(s.published, p.ID)
	}
}

func (s *Server) receiveAnnouncement(from peer.ID, n announcement) {
	if !n.Ended && n.Job == s.program {
		s.jobs.PauseAll(n.Paused)
	}
	if from == s.net.ID() { // this node's programs are in s.published
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A driver speaks only for itself. Another may have taken the job over.
	s.programs = slices.DeleteFunc(s.programs, func(p engine.JobInfo) bool { return p.ID == n.Job && p.Driver == from })
	if !n.Ended {
		s.programs = slices.Insert(s.programs, 0, engine.JobInfo{ID: n.Job, App: n.App, Driver: from})
	}
}

func (s *Server) ownPrograms() []Program {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.published))
}

// knownPrograms returns the programs that this member drives, and then those that it has been told of.
func (s *Server) knownPrograms() (programs []engine.JobInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.published)) {
		programs = append(programs, engine.JobInfo{ID: id, App: s.published[id].App, Driver: s.net.ID()})
	}
	return append(programs, s.programs...)
}

// knownJobs returns the programs and the other jobs that this member knows of, in the order of
// their IDs. One with several drivers is there for each, as in [engine.Engine.Jobs].
func (s *Server) knownJobs() []engine.JobInfo {
	jobs := slices.Concat(s.jobs.Jobs(), s.knownPrograms())
	slices.SortStableFunc(jobs, func(a, b engine.JobInfo) int { return cmp.Compare(a.ID, b.ID) })
	return jobs
}

// withinProgram reports whether a program's process drives a job. Users see such a job
// only as the progress of its program.
func (s *Server) withinProgram(j engine.JobInfo) bool { return s.member(j.Driver).Scope != "" }

// Driver returns the member that drives a job, if this one knows that it runs. During a
// takeover, that is itself or else the driver that it has heard of last.
func (s *Server) Driver(job string) (peer.ID, bool) {
	for _, j := range s.knownJobs() {
		if j.ID == job && !s.withinProgram(j) {
			return j.Driver, true
		}
	}
	return peer.ID{}, false
}
