package detached

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
)

// Config says what a host does for detached jobs.
type Config struct {
	// Cache, if set, takes the place of the user's cache folder.
	Cache string
	// DiskBudget is the bytes that the jobs' files may take there, or 0 for the default.
	DiskBudget int64
	// With NoExec, the host runs no job and keeps no copy.
	NoExec bool
}

// Server is a host's side. It is a service of its node.
type Server struct {
	cfg   Config
	node  *node.Node
	self  peer.ID
	store *store.Store
	work  *host.Supervisor // its work is the submissions
	// fetchSlots bounds the jobs whose files are on their way here.
	fetchSlots  chan struct{}
	background  sync.WaitGroup
	unsubscribe func()
	hostGone    chan struct{}

	// The table may wait for the disk, and the network must not. So events queue up for a goroutine.
	events cond.Queue[func()]

	mu    cond.Monitor
	table *replica.Table
	// attempts has the process of each job that this host drives.
	attempts map[string]*attempt
	tick     *time.Timer
	ticking  bool
}

// Serve offers to keep and to drive detached jobs.
func Serve(n *node.Node, cfg Config) *Server {
	s := &Server{
		cfg: cfg, node: n, self: n.Net().ID(), work: host.NewSupervisor(cfg.NoExec), attempts: map[string]*attempt{},
		fetchSlots: make(chan struct{}, maxFetches), hostGone: make(chan struct{}, 1),
	}
	s.store = store.New(cfg.Cache, n.Config().Token, s.self, cfg.DiskBudget)
	s.table = replica.NewTable(tableHost{s}, memberOf(n.Membership().Self()))
	s.tick = time.AfterFunc(replica.TickInterval, func() {
		s.enqueue(func() {
			s.ticking = false
			s.table.Tick()
		})
	})
	e := n.Net().RPC()
	submitService.Handle(e, s.serveSubmit)
	lookUpMethod.Handle(e, s.serveLookUp)
	readService.Handle(e, s.serveRead)
	cancelMethod.Handle(e, s.serveCancel)
	fetchedMethod.Handle(e, s.serveFetched)
	pauseMethod.Handle(e, s.servePause)
	copiedMethod.Handle(e, s.serveCopied)
	fileService.Handle(e, s.serveFile)
	deliverService.Handle(e, s.serveDeliver)
	replicaNotice.Handle(e, func(from peer.ID, m replica.Message) { s.enqueue(func() { s.table.Receive(from, m) }) })
	progressNotice.Handle(e, func(_ peer.ID, p progress) {
		s.enqueue(func() {
			if a := s.attempts[p.Job]; a != nil && a.id == p.Attempt {
				a.progress = max(a.progress, p.Done)
			}
		})
	})
	n.Control().HandleDetached(s)
	s.unsubscribe = n.Membership().Subscribe(s.memberChanged)
	s.background.Go(s.runEvents)
	return s
}

func memberOf(m discovery.Member) replica.Member {
	return replica.Member{ID: m.ID, Platform: m.Platform, Machine: m.Machine, Leaving: m.State == discovery.Leaving}
}

func (s *Server) memberChanged(m discovery.Member) {
	switch {
	case m.ID == s.self || m.Role == discovery.Guest || m.Role == discovery.Child: // a host that was never listed has no role
	case m.State.Gone():
		s.enqueue(func() { s.table.Lost(m.ID, m.State == discovery.Failed) })
		cond.Offer(s.hostGone, struct{}{})
	case m.Role == discovery.Host:
		s.enqueue(func() { s.table.Found(memberOf(m)) })
	}
}

// do calls the table. Once the server has closed, it does nothing.
func (s *Server) do(f func()) {
	s.mu.Update(func() {
		if s.work.Life.Err() != nil {
			return
		}
		if f(); !s.ticking && s.table.Busy() {
			s.ticking = true
			s.tick.Reset(replica.TickInterval)
		}
	})
}

func (s *Server) enqueue(event func()) { s.events.Put(event) }

func (s *Server) runEvents() {
	s.events.Drain(s.work.Life, func(events []func()) {
		s.do(func() {
			for _, event := range events {
				event()
			}
		})
	})
}

// Joined begins to look after the history and the disk. Before the node has joined, a job that it found
// there would seem to have no leader.
func (s *Server) Joined() {
	s.do(func() { s.background.Go(s.reconcileHistory) })
	if s.cfg.NoExec {
		return
	}
	warned := map[string]bool{}
	tend := func() {
		for _, err := range s.store.Adopt(s.isMember, s.adopt) {
			if !warned[err.Error()] && s.work.Life.Err() == nil {
				warned[err.Error()] = true
				s.node.Config().Logger.Warn("cannot take over a detached job from this disk", "error", err)
			}
		}
		for s.dropSpare(spareLife) {
		}
	}
	tend()
	s.do(func() {
		s.background.Go(s.endOrphans)
		s.background.Go(func() {
			for tick := time.Tick(store.AdoptInterval); ; tend() {
				select {
				case <-tick:
				case <-s.hostGone:
				case <-s.work.Leaving.Done():
					return
				}
			}
		})
	})
}

func (s *Server) adopt(r record.Record) error {
	err := node.ErrClosed
	s.do(func() { err = s.table.Adopt(r) })
	return err
}

func (s *Server) isMember(id peer.ID) bool {
	return slices.ContainsFunc(s.node.Members(), func(m discovery.Member) bool { return m.ID == id })
}

// hosts returns the members that are hosts, this one too.
func (s *Server) hosts() []discovery.Member {
	return slices.DeleteFunc(s.node.Members(), func(m discovery.Member) bool { return m.Role != discovery.Host })
}

// Close kills the jobs' processes. The records stay on disk.
func (s *Server) Close() {
	s.unsubscribe()
	s.mu.Update(s.work.Kill)
	s.work.Close()
	s.background.Wait()
	s.tick.Stop()
	s.store.Close()
}

// tableHost is the [replica.Host] of a server. Its methods run under the server's lock.
type tableHost struct{ *Server }

func (h tableHost) Now() time.Time { return time.Now() }

func (h tableHost) Send(to peer.ID, m replica.Message) { replicaNotice.Send(h.node.Net().RPC(), to, m) }

func (h tableHost) Fetch(r record.Record, from peer.ID) {
	h.background.Go(func() {
		batch := h.store.Batch(r.Job)
		err := h.fetch(batch, r, from)
		h.do(func() {
			batch.Close()
			h.table.Fetched(r.Job, err)
		})
	})
}

func (h tableHost) Save(r record.Record) error {
	err := h.store.Save(r)
	if err != nil {
		h.node.Config().Logger.Warn("the record of a detached job is not on this host's disk", "job", r.Job, "error", err)
	}
	return err
}

func (h tableHost) Keep(job string, records []record.Record) { h.store.Keep(job, records) }

func (h tableHost) Drive(r record.Record) {
	a := h.newAttempt(r)
	h.attempts[r.Job] = a
	h.background.Go(a.run)
}

var errFenced = errors.New("another host drives the job")

func (h tableHost) Stop(job string) {
	h.attempts[job].end(errFenced)
	delete(h.attempts, job)
}

// awaitCopy waits until another host has the job's newest record, or there is none to take it.
func (s *Server) awaitCopy(ctx context.Context, job string) {
	const limit = 3 * time.Second // for a host that hangs
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_ = s.mu.Await(ctx, func() bool { // the copy is still made afterwards
		c := s.table.Copying(job)
		return c.Current == c.Wanted
	})
}
