package control

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// fakeJobs knows of some jobs, and drives some of those.
type fakeJobs struct {
	known []engine.JobInfo
	// cutShort is how a leave ends the jobs.
	cutShort error

	mu     sync.Mutex
	driven map[string]inspect.Job
}

func (f *fakeJobs) Jobs() []engine.JobInfo { return f.known }

func (f *fakeJobs) inspect(_ context.Context, _ inspect.Query, s *inspect.Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, job := range f.driven {
		job.ID = id
		s.Drives = append(s.Drives, job)
	}
}

func (f *fakeJobs) Cancel(job string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, ok := f.driven[job]
	delete(f.driven, job)
	return ok
}

func (f *fakeJobs) Pause(id string, paused bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	job, ok := f.driven[id]
	if job.State = inspect.Running; paused {
		job.State = inspect.Paused
	}
	if ok {
		f.driven[id] = job
	}
	return ok
}

func (f *fakeJobs) PauseAll(bool) {} // no node of these tests is a program's process

func (f *fakeJobs) Abort(error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.driven)
}

type testNode struct {
	server *Server
	net    *routing.Overlay
	client Client
}

// startNode starts a member that, like a real one, closes as soon as it has left.
func startNode(t *testing.T, name string, jobs *fakeJobs, seeds ...string) testNode {
	t.Helper()
	net, err := routing.New(routing.Config{Listen: "127.0.0.1:0", Token: "test"})
	check(t, err)
	members, err := discovery.New(net, discovery.Config{Name: name})
	check(t, err)
	told, tell := context.WithCancel(t.Context())
	server := serve(net, members, jobs, tell)
	server.HandleInspect(jobs.inspect)
	net.Start()
	var life sync.WaitGroup
	life.Go(func() {
		if <-told.Done(); t.Context().Err() == nil {
			server.Drained(jobs.cutShort)
			server.Left(members.Leave(t.Context()))
		}
		members.Close()
		net.Close()
		server.Close()
	})
	t.Cleanup(life.Wait)
	if len(seeds) > 0 {
		check(t, members.Join(t.Context(), seeds))
	}
	return testNode{server, net, Client{Seeds: []string{net.Addr()}, Token: "test"}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error with %q", err, phrase)
	}
}

func TestJobsAreReachedThroughAnyMember(t *testing.T) {
	driver := startNode(t, "driver", &fakeJobs{driven: map[string]inspect.Job{
		"j1": {Done: 1, Total: 4, Checkpoints: 2, Recoveries: 1, Nodes: []inspect.JobNode{
			{Name: "gone", State: "left"}, {Name: "dead", State: "failed"}, {Name: "w", State: "working", Cells: 3, Work: math.NaN()},
		}},
		"new":   {},
		"stuck": {Stuck: true, Done: 1, Total: 2},
	}})
	seed := startNode(t, "seed", &fakeJobs{known: []engine.JobInfo{
		{ID: "j1", App: "lu", Driver: driver.net.ID()},
		{ID: "new", App: "lu", Driver: driver.net.ID()},
		{ID: "stuck", App: "lu", Driver: driver.net.ID()},
		{ID: "ended", App: "lu", Driver: driver.net.ID()},
	}}, driver.net.Addr())

	status, err := seed.client.Status(t.Context())
	check(t, err)
	want := []Job{{ID: "j1", App: "lu", Driver: "driver", State: inspect.Running, Progress: 0.25, Checkpoints: 2, Recoveries: 1, Nodes: []JobNode{{Name: "w", Cells: 3}}}}
	want = append(want,
		Job{ID: "new", App: "lu", Driver: "driver", State: inspect.Running, Nodes: []JobNode{}},
		Job{ID: "stuck", App: "lu", Driver: "driver", State: inspect.Running, Waiting: "an answer from its driver", Nodes: []JobNode{}})
	if !reflect.DeepEqual(status.Jobs, want) || len(status.Members) != 2 || status.Goroutines == 0 {
		t.Errorf("got %+v, want two members and %+v", status, want)
	}
	check(t, seed.client.Cancel(t.Context(), "j1"))
	refused(t, seed.client.Cancel(t.Context(), "j1"), "already ended")
	refused(t, seed.client.Cancel(t.Context(), "j2"), "no job")
}

func TestAProgramIsListedAndCanceledThroughALaterMember(t *testing.T) {
	driver := startNode(t, "driver", &fakeJobs{})
	job, cancel := context.WithCancelCause(t.Context())
	withdraw := driver.server.Publish(Program{ID: "p1", App: "p", Cancel: cancel, Waiting: func() string { return "nodes" }})
	if _, ok := driver.server.Driver("p1"); !ok {
		t.Error("the driver does not list its own program at once")
	}
	seed := startNode(t, "seed", &fakeJobs{}, driver.net.Addr())
	listed := func() bool { _, ok := seed.server.Driver("p1"); return ok }
	clustertest.Eventually(t, "the seed knows of the program", listed)

	status, err := seed.client.Status(t.Context())
	check(t, err)
	if want := []Job{{ID: "p1", App: "p", Driver: "driver", State: inspect.Queued, Waiting: "nodes", Nodes: []JobNode{}}}; !reflect.DeepEqual(status.Jobs, want) {
		t.Errorf("got %+v, want %+v", status.Jobs, want)
	}
	check(t, seed.client.Cancel(t.Context(), "p1"))
	if cause := context.Cause(job); !errors.Is(cause, cell.ErrCanceled) {
		t.Errorf("the program has %v, want ErrCanceled", cause)
	}
	withdraw()
	clustertest.Eventually(t, "the seed has forgotten the program", func() bool { return !listed() })
}

func TestAJobWithTwoDriversIsListedOnce(t *testing.T) {
	seed := startNode(t, "seed", &fakeJobs{})
	old, successor := startNode(t, "old", &fakeJobs{}, seed.net.Addr()), startNode(t, "successor", &fakeJobs{}, seed.net.Addr())
	announced := func(count int) {
		t.Helper()
		clustertest.Eventually(t, "the seed has heard", func() bool { return len(seed.server.announced()) == count })
	}
	wantSuccessor := func() {
		t.Helper()
		status, err := seed.client.Status(t.Context())
		check(t, err)
		cluster, err := seed.server.Inspect(t.Context(), inspect.Query{})
		check(t, err)
		driver, _ := seed.server.Driver("p1")
		if len(status.Jobs) != 1 || status.Jobs[0].Driver != "successor" || driver != successor.net.ID() ||
			len(cluster.Jobs) != 1 || cluster.Jobs[0].Driver != driver.String() {
			t.Errorf("got %+v and %+v, and the driver %v", status.Jobs, cluster.Jobs, driver)
		}
	}
	withdrawOld := old.server.Publish(Program{ID: "p1"})
	announced(1)
	old.server.mu.Lock()
	old.server.published["p1"] = Program{ID: "p1", began: time.Now().Add(-time.Hour)}
	old.server.mu.Unlock()
	defer successor.server.Publish(Program{ID: "p1"})()
	announced(2)
	wantSuccessor()
	withdrawOld()
	announced(1)
	wantSuccessor()
}

func TestLeaveIsAnsweredOnceTheMemberHasGone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	seed := startNode(t, "seed", &fakeJobs{})
	startNode(t, "other", &fakeJobs{}, seed.net.Addr())
	check(t, seed.client.Leave(ctx, "other"))
	refused(t, seed.client.Leave(ctx, "other"), "no member")
	startNode(t, "busy", &fakeJobs{cutShort: errors.New("out of time")}, seed.net.Addr())
	refused(t, seed.client.Leave(ctx, "busy"), "busy left before its own jobs had ended: out of time")
	check(t, seed.client.Leave(ctx, "seed"))
}

func TestRefusals(t *testing.T) {
	client := startNode(t, "seed", &fakeJobs{}).client
	_, err := ask(t.Context(), client, rpc.Method[rpc.None, rpc.None]{Name: "dance"}, rpc.None{})
	refused(t, err, "same version")
	client.Token = "another"
	if _, err := client.Status(t.Context()); !errors.Is(err, routing.ErrToken) {
		t.Errorf("got %v, want ErrToken", err)
	}
}

// serve is [Serve] with a history that has not been started.
func serve(net *routing.Overlay, members *discovery.Membership, jobs Jobs, beginLeave func()) *Server {
	return Serve(net, members, jobs, history.Serve(net, members, slog.New(slog.DiscardHandler)), beginLeave)
}
