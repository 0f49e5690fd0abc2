package control

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing/peer"
)

// loadTimeout is how long a member that does not answer can delay a status with loads.
const loadTimeout = time.Second

type statusQuery struct{ Loads bool }

func (s *Server) status(ctx context.Context, _ peer.ID, q statusQuery) (Status, error) {
	snapshots := map[string]*inspect.Snapshot{}
	var asking sync.WaitGroup
	if q.Loads {
		asking.Go(func() {
			members := slices.DeleteFunc(s.members.Members(), func(m discovery.Member) bool { return m.State == discovery.Suspect })
			for _, n := range s.inspectMembers(ctx, members, inspect.Query{FreshCPU: true, Timeout: loadTimeout}) {
				snapshots[n.ID] = n.Snapshot
			}
		})
	}
	jobs := s.runningJobs(ctx)
	asking.Wait()
	status := Status{Members: []Member{}, Jobs: jobs, Goroutines: runtime.NumGoroutine()}
	for _, m := range s.members.Members() {
		member := Member{Member: describeMember(m), Platform: m.Platform}
		if snap := snapshots[member.ID]; snap != nil {
			member.Version, member.Load = snap.Version, &snap.Load
		}
		if m.ID == s.net.ID() {
			member.Hops = new(0)
		} else if route, ok := s.net.Route(m.ID); ok {
			member.Hops, member.Link = &route.Hops, route.Link
		}
		status.Members = append(status.Members, member)
	}
	return status, nil
}

// runningJobs asks only the drivers for their snapshots, so that other members cannot delay it.
func (s *Server) runningJobs(ctx context.Context) []Job {
	known, members := s.knownJobs(), s.members.Members()
	drivers := slices.DeleteFunc(slices.Clone(members), func(m discovery.Member) bool {
		return !m.Away && !slices.ContainsFunc(known, func(j engine.JobInfo) bool { return j.Driver == m.ID })
	})
	nodes := s.inspectMembers(ctx, drivers, inspect.Query{})
	for _, n := range nodes {
		if n.Snapshot != nil {
			n.Snapshot.Workers = nil // or their drivers, if not asked, would count as silent
		}
	}
	cluster := inspect.Assemble("", nodes, nil)
	jobs := []Job{}
	sameJob := func(a, b engine.JobInfo) bool { return a.ID == b.ID }
	for _, info := range slices.CompactFunc(slices.DeleteFunc(known, s.withinProgram), sameJob) {
		job := Job{ID: info.ID, App: info.App, Driver: s.member(info.Driver).Name, State: inspect.Running, Nodes: []JobNode{}}
		view, driver := cluster.About(info.ID), cluster.Node(info.Driver.String())
		if view.Job != nil { // of several drivers, the one whose figures these are
			driver = cluster.Node(view.Job.Driver)
			job.Driver = driver.Name
		}
		silent := driver.Snapshot == nil || (view.Job == nil || !view.Job.HasCells()) &&
			slices.ContainsFunc(cluster.Nodes, func(n inspect.Node) bool { return n.Job == info.ID && n.Snapshot == nil })
		switch {
		case cluster.DriverAway(info.ID, info.Driver.String()):
			job.Waiting = inspect.AwayDriver
		case silent, view.Job != nil && view.Job.Stuck:
			job.Waiting = inspect.SilentDriver
		case view.Job == nil:
			continue // it has ended
		default:
			job.setProgress(*view.Job, members)
		}
		jobs = append(jobs, job)
	}
	return s.withDriverless(jobs)
}

// withDriverless adds the detached jobs that are between two drivers.
func (s *Server) withDriverless(jobs []Job) []Job {
	if s.detached == nil {
		return jobs
	}
	for _, info := range s.detached.Unfinished() {
		if i, listed := slices.BinarySearchFunc(jobs, info.ID, func(j Job, id string) int { return strings.Compare(j.ID, id) }); !listed {
			job := Job{ID: info.ID, App: info.App, State: inspect.Running, Priority: info.Priority, Waiting: inspect.ForTakeover, Nodes: []JobNode{}}
			if info.Paused {
				job.State = inspect.Paused
			}
			if info.Leader != (peer.ID{}) {
				job.Driver, job.Waiting = s.member(info.Leader).Name, "its driver to start, or to store its result"
			}
			jobs = slices.Insert(jobs, i, job)
		}
	}
	return jobs
}

func (job *Job) setProgress(from inspect.Job, members []discovery.Member) {
	job.Progress, job.Waiting = min(1, max(0, inspect.Finite(from.Done/from.Total))), from.Waiting
	job.State, job.Priority, job.Tasks = from.State, from.Priority, from.Tasks
	job.Checkpoints, job.Recoveries = from.Checkpoints, from.Recoveries
	for _, n := range from.Present() {
		job.Nodes = append(job.Nodes, JobNode{n.Name, n.Cells, n.Tasks, inspect.Finite(n.Work)})
	}
	for _, m := range members { // a program without cells has its processes listed
		if !from.HasCells() && m.Role == discovery.Child && m.Job() == job.ID {
			job.Nodes = append(job.Nodes, JobNode{Name: m.Name})
		}
	}
}
