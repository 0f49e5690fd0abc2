package control

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// historyReply comes with the addresses of some other members, for a [Follower].
type historyReply struct {
	Page   history.Page
	Spares []string
}

func (s *Server) serveHistory(ctx context.Context, _ peer.ID, q history.Query) (historyReply, error) {
	page, err := s.History(ctx, q)
	return historyReply{page, s.spareAddrs()}, err
}

// History reads this member's copy of the history.
func (s *Server) History(ctx context.Context, q history.Query) (history.Page, error) {
	return s.history.Read(ctx, q)
}

// spareAddrs prefers hosts, which stay longer than the other members. A sample at random is
// unlikely to go all at once.
func (s *Server) spareAddrs() []string {
	members := s.others(func(m discovery.Member) bool { return m.State == discovery.Alive })
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	var hosts, others []string
	for _, m := range members {
		if addrs := m.Addrs[:min(len(m.Addrs), shownAddrs)]; m.Role == discovery.Host {
			hosts = append(hosts, addrs...)
		} else {
			others = append(others, addrs...)
		}
	}
	all := slices.Concat(hosts, others)
	return all[:min(len(all), spareSeeds)]
}

// jobsReply has the jobs that their drivers report, and the history of all jobs.
type jobsReply struct {
	Running []Job
	History history.Page
}

// listJobs reads the history last, so that a job which ends meanwhile has its end there.
func (s *Server) listJobs(ctx context.Context, _ peer.ID, _ rpc.None) (r jobsReply, err error) {
	r.Running = s.runningJobs(ctx)
	r.History, err = s.History(ctx, history.Query{})
	return r, err
}

// list returns the jobs in the order of their starts.
func (r jobsReply) list(now time.Time) (jobs []ListedJob) {
	var reader history.Reader
	for _, past := range history.Jobs(reader.Add(now, r.History)) {
		job := ListedJob{
			ID: past.ID, App: past.App, User: past.User, Priority: past.Priority, State: past.State(),
			Driver: past.Driver, Detached: past.Detached,
		}
		if !past.Began.IsZero() {
			job.Started = new(past.Began.Truncate(time.Millisecond))
		}
		if end := past.End; end != nil {
			job.Ended, job.Error, job.FailedCheck = new(end.Time.Truncate(time.Millisecond)), end.Cause, end.FailedCheck
		} else if past.Detached {
			job.Waiting = inspect.ForTakeover // unless it is among the running ones
		}
		if job.State == inspect.Succeeded {
			job.Progress = 1
		}
		jobs = append(jobs, job)
	}
	for _, running := range r.Running {
		i := slices.IndexFunc(jobs, func(j ListedJob) bool { return j.ID == running.ID })
		if i < 0 { // its start is on its way here
			i, jobs = len(jobs), append(jobs, ListedJob{ID: running.ID, App: running.App, Driver: running.Driver, State: running.State})
		}
		if job := &jobs[i]; job.Ended == nil {
			job.State, job.Progress, job.Waiting, job.Tasks = running.State, running.Progress, running.Waiting, running.Tasks
			if running.Priority != 0 { // which a silent driver does not report
				job.Priority = running.Priority
			}
		}
	}
	return jobs
}
