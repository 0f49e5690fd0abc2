package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Jobs is what a server needs of its node's [engine.Engine].
type Jobs interface {
	Jobs() []engine.JobInfo
	Cancel(job string) bool
	Pause(job string, paused bool) bool
	PauseAll(paused bool)
	Abort(cause error)
}

// Detached is what a host knows of detached jobs, which go on between one driver and the next.
type Detached interface {
	Unfinished() []DetachedJob
	// Cancel reports false unless the job is one of those.
	Cancel(ctx context.Context, job string) (bool, error)
}

// DetachedJob is a detached job that has not ended.
type DetachedJob struct {
	ID, App string
	// Leader is the host that starts its driver. It is zero while there is none.
	Leader peer.ID
	// These are known only to a host that has a copy of the job.
	Priority int
	Paused   bool
}

// HandleDetached must be called before the node starts.
func (s *Server) HandleDetached(d Detached) { s.detached = d }

// Server is one member's side of the protocol.
type Server struct {
	net      *routing.Overlay
	members  *discovery.Membership
	jobs     Jobs
	leave    func()
	program  string   // the ID of the job that this process was started for, if any
	detached Detached // nil unless the node is a host

	unsubscribe func()
	stopping    chan struct{} // closed by halt

	left    chan struct{} // closed by Left
	leftErr error

	benches    errgroup.Group
	serveBench func(space string)
	inspectors []Inspector
	meter      *inspect.Meter
	history    *history.Service

	mu           sync.Mutex
	published    map[string]Program       // those that this node drives
	programs     []engine.JobInfo         // those that other members drive, the latest first
	children     map[string]bool          // the member IDs of the processes under this node
	askedToLeave map[peer.ID]bool         // the members that wait for this node's leave
	leaves       map[*watchedLeave]bool   // other members' leaves that this node waits for
	abandoned    map[peer.ID]abandonedJob // by their drivers, which may come back
	haltedBy     peer.ID                  // the seed that has halted this node
	// See KeepPause.
	beginPaused bool
	keepPause   func(ctx context.Context, paused bool) error
}

// Serve answers the requests that reach net, which has not been started yet.
// beginLeave begins the node's leave, and does not block.
func Serve(net *routing.Overlay, members *discovery.Membership, jobs Jobs, past *history.Service, beginLeave func()) *Server {
	s := &Server{
		net: net, members: members, jobs: jobs, history: past, leave: beginLeave, program: members.Self().Job(),
		left: make(chan struct{}), stopping: make(chan struct{}),
		published: map[string]Program{}, children: map[string]bool{},
		askedToLeave: map[peer.ID]bool{}, leaves: map[*watchedLeave]bool{}, meter: inspect.NewMeter(),
		abandoned: map[peer.ID]abandonedJob{},
	}
	s.benches.SetLimit(maxBenches)
	e := net.RPC()
	askStatus.Handle(e, s.status)
	askJobs.Handle(e, s.listJobs)
	askHistory.Handle(e, s.serveHistory)
	askRoutes.Handle(e, s.routes)
	askInspect.Handle(e, func(ctx context.Context, _ peer.ID, q inspect.Query) (inspect.Cluster, error) {
		return s.Inspect(ctx, q)
	})
	askPing.Handle(e, func(ctx context.Context, _ peer.ID, name string) (Path, error) { return s.Ping(ctx, name) })
	askLeave.Handle(e, func(ctx context.Context, _ peer.ID, name string) (rpc.None, error) {
		return rpc.None{}, s.drain(ctx, name)
	})
	askCancel.Handle(e, s.cancelAnywhere)
	askPause.Handle(e, s.pauseAnywhere)
	askStop.Handle(e, func(ctx context.Context, _ peer.ID, _ rpc.None) ([]StopResult, error) { return s.stop(ctx), nil })
	askDialBack.Handle(e, s.dialBackFromAll)

	ping.Handle(e, command(func(peer.ID) {}))
	leave.Handle(e, command(s.leaveFor))
	halt.Handle(e, s.serveHalt)
	cancelJob.Handle(e, s.cancelHere)
	pauseJob.Handle(e, s.pauseHere)
	bench.Handle(e, s.startBench)
	dialBack.Handle(e, s.dialBack)
	snapshot.Handle(e, s.serveSnapshot)
	cutShort.Handle(e, s.receiveCutShort)
	announce.Handle(e, s.receiveAnnouncement)
	abandon.Handle(e, s.receiveAbandon)
	s.unsubscribe = members.Subscribe(s.memberChanged)
	return s
}

// command makes a handler of a function that takes no request and cannot fail.
func command(f func(from peer.ID)) func(context.Context, peer.ID, rpc.None) (rpc.None, error) {
	return func(_ context.Context, from peer.ID, none rpc.None) (rpc.None, error) {
		f(from)
		return none, nil
	}
}

// Close waits for the benchmarks that the server takes part in. They end with the node.
func (s *Server) Close() {
	s.unsubscribe()
	_ = s.benches.Wait() // they have no errors
}

// callTimeout bounds the wait for a member that has nothing to do but answer.
const callTimeout = 5 * time.Second

// errSilent follows the name of a member that has not answered a call.
var errSilent = errors.New("does not answer")

// call asks another member for something that it answers at once.
func call[Request, Reply any](ctx context.Context, s *Server, m rpc.Method[Request, Reply], to peer.ID, req Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ctx, release := s.members.UntilAway(ctx, to)
	defer release()
	reply, err := m.Call(ctx, s.net.RPC(), to, req)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s %w", s.member(to).Name, errSilent)
	}
	return reply, err
}

// memberChanged forgets the programs of a member that has gone. If that member had halted
// this node, nobody else will tell the node to leave, so it does.
func (s *Server) memberChanged(m discovery.Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tellIfAbandoned(m)
	if m.State.Gone() {
		s.programs = slices.DeleteFunc(s.programs, func(p engine.JobInfo) bool { return p.Driver == m.ID })
	}
	if m.ID == s.haltedBy && (m.State.Gone() || m.Away) {
		s.leave()
	}
}

// member returns the member with an ID. One that is unknown has its short ID for a name.
func (s *Server) member(id peer.ID) discovery.Member {
	for _, m := range s.members.Members() {
		if m.ID == id {
			return m
		}
	}
	return discovery.Member{ID: id, Name: id.Short()}
}
