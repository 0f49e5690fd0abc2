package control

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// progressTimeout keeps a status quick when a driver hangs, which is when it
// is most wanted.
const progressTimeout = 2 * time.Second

func (s *Server) status(ctx context.Context, _ peer.ID, _ rpc.None) (Status, error) {
	status := Status{Members: []Member{}, Jobs: s.runningJobs(ctx), Goroutines: runtime.NumGoroutine()}
	for _, m := range s.members.Members() {
		member := Member{ID: m.ID.String(), Name: m.Name, State: m.State.String(), Workers: m.Workers, Addrs: m.Addrs}
		member.Role, member.Platform, member.Labels, member.Job = m.Role.String(), m.Platform, m.Labels, m.Scope
		if m.ID == s.net.ID() {
			member.Hops = new(0)
		} else if route, ok := s.net.Route(m.ID); ok {
			member.Hops, member.Link = &route.Hops, route.Link
		}
		status.Members = append(status.Members, member)
	}
	return status, nil
}

// runningJobs asks all the drivers at once.
func (s *Server) runningJobs(ctx context.Context) []Job {
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	infos := s.list()
	jobs := make([]Job, len(infos))
	var wg sync.WaitGroup
	for i, info := range infos {
		wg.Go(func() { jobs[i] = s.askDriver(ctx, info) })
	}
	wg.Wait()
	return slices.DeleteFunc(jobs, func(j Job) bool { return j.ID == "" })
}

// askDriver returns the zero Job for one that has ended.
func (s *Server) askDriver(ctx context.Context, info listed) Job {
	job := Job{Waiting: "an answer from its driver", Nodes: []JobNode{}}
	if reply, err := call(ctx, s, progress, info.paced.Driver, info.paced.ID); err == nil {
		switch {
		case reply != nil:
			job = *reply
		case info.paced == info.JobInfo:
			return Job{}
		default: // a program goes on after its job on cells
			job.Waiting = ""
		}
	}
	job.ID, job.App, job.Driver = info.ID, info.App, s.nameOf(info.Driver)
	return job
}

// progress returns nil unless this node drives the job.
func (s *Server) progress(id string) *Job {
	if p, ok := s.jobs.Progress(id); ok {
		return describe(p)
	}
	p, ok := s.ownProgram(id)
	if !ok {
		return nil
	}
	job := &Job{Nodes: []JobNode{}}
	if p.Waiting != nil {
		job.Waiting = p.Waiting()
	}
	for _, m := range s.members.Members() {
		if m.Role == discovery.Child && m.Scope == id {
			job.Nodes = append(job.Nodes, JobNode{Name: m.Name})
		}
	}
	return job
}

func describe(p cell.Progress) *Job {
	job := &Job{Progress: min(1, max(0, inspect.Finite(p.Done/p.Total))), Waiting: p.Waiting, Nodes: []JobNode{}}
	job.Checkpoints, job.Recoveries = p.Checkpoints, p.Recoveries
	for _, n := range p.Nodes {
		if !n.Left && !n.Failed {
			job.Nodes = append(job.Nodes, JobNode{n.Name, n.Cells, n.Tasks, inspect.Finite(n.Work)})
		}
	}
	return job
}
