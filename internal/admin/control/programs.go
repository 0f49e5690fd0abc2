package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing/peer"
)

// Program is the job of a shipped program. It may have no cells, and then the
// engine does not know of it. Its functions must not block.
type Program struct {
	ID, App string
	// Cancel ends the job, for cell.ErrCanceled or [ErrStopped].
	Cancel func(cause error)
	// Waiting, if set, says what the job is waiting for.
	Waiting func() string

	began time.Time
}

// Publish tells every member, also those that join later, of a program that this node
// drives. They list it until withdraw is called.
func (s *Server) Publish(p Program) (withdraw func()) {
	p.began = time.Now()
	s.mu.Lock()
	s.published[p.ID] = p
	s.mu.Unlock()
	select {
	case <-s.stopping:
		p.Cancel(ErrStopped)
	default:
	}

	told := map[peer.ID]bool{} // under s.mu, and nil once withdrawn
	unsubscribe := s.members.Subscribe(func(m discovery.Member) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if gone(m) {
			delete(told, m.ID)
		} else if told != nil && !told[m.ID] {
			told[m.ID] = true
			announce.Send(s.net.RPC(), m.ID, announcement{Job: p.ID, App: p.App})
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

// knownJobs returns the programs and the jobs on cells that this member has been told
// of, in the order of their IDs. One with several drivers is there for each, the latest first.
func (s *Server) knownJobs() []engine.JobInfo {
	jobs := s.jobs.Jobs()
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs = slices.Concat(jobs, s.programs)
	slices.SortStableFunc(jobs, func(a, b engine.JobInfo) int { return cmp.Compare(a.ID, b.ID) })
	return jobs
}

// withinProgram reports whether a program's process drives a job. Users see such a job
// only as the progress of its program.
func (s *Server) withinProgram(j engine.JobInfo) bool { return s.member(j.Driver).Scope != "" }

// Driver returns the member that drives a job, if this one knows that it runs. During a
// takeover, that is the driver that it has heard of last.
func (s *Server) Driver(job string) (peer.ID, bool) {
	for _, j := range s.knownJobs() {
		if j.ID == job && !s.withinProgram(j) {
			return j.Driver, true
		}
	}
	return peer.ID{}, false
}
