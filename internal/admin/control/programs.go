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

// Publish has every member list a job that this node drives, until withdraw.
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

func (s *Server) noteProgram(from peer.ID, n announcement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n.Ended {
		delete(s.programs, n.Job)
	} else {
		s.programs[n.Job] = engine.JobInfo{ID: n.Job, App: n.App, Driver: from}
	}
}

func (s *Server) ownProgram(id string) (Program, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.published[id]
	return p, ok
}

func (s *Server) ownPrograms() []Program {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.published))
}

// listed is a running job.
type listed struct {
	engine.JobInfo
	// paced is the job whose progress stands for it: for a program, its job on cells.
	paced engine.JobInfo
}

// list returns the cluster's jobs, in the order of their IDs. A job on cells that
// a program's process drives is a part of that program, and no job of its own.
func (s *Server) list() []listed {
	scopes := map[peer.ID]string{}
	for _, m := range s.members.Members() {
		scopes[m.ID] = m.Scope
	}
	jobs, inner := map[string]listed{}, map[string]engine.JobInfo{}
	for _, j := range s.jobs.Jobs() {
		if scope := scopes[j.Driver]; scope != "" {
			inner[scope] = j
		} else {
			jobs[j.ID] = listed{j, j}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, p := range s.programs {
		jobs[id] = listed{p, cmp.Or(inner[id], p)}
	}
	return slices.SortedFunc(maps.Values(jobs), func(a, b listed) int { return cmp.Compare(a.ID, b.ID) })
}

// Driver returns the member that drives a job, if this one knows that it runs.
func (s *Server) Driver(job string) (peer.ID, bool) {
	for _, j := range s.list() {
		if j.ID == job {
			return j.Driver, true
		}
	}
	return peer.ID{}, false
}
