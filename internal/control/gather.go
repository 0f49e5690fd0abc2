package control

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/peer"
)

// shownAddrs is enough of a member's addresses to ask it when the seed has gone.
const shownAddrs = 2

// Inspect has the seed gather the snapshots of all members; see [Server.Inspect].
func (c Client) Inspect(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	ans, err := c.ask(ctx, request{Verb: verbInspect, Query: &q})
	return required(ans.Cluster, err)
}

// round is one gathering. It belongs to Server.mu.
type round struct {
	// heard has an entry for each member, which is nil until it has answered.
	heard   map[peer.ID]*inspect.Snapshot
	missing int
	whole   chan struct{} // closed when none is missing
}

// hear may be called on nil, for a round that is over.
func (r *round) hear(from peer.ID, snap *inspect.Snapshot) {
	if r == nil {
		return
	}
	if known, asked := r.heard[from]; asked && known == nil {
		r.heard[from] = snap
		if r.missing--; r.missing == 0 {
			close(r.whole)
		}
	}
}

// Inspect asks all members at once for their snapshots, and returns when they have
// answered or its patience has run out. It changes nothing, and opens no link.
func (s *Server) Inspect(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	members := s.members.Members()
	named := func(m discovery.Member) bool { return AnswersTo(m.ID.String(), m.Name, q.Stacks) }
	if q.Stacks != "" && !slices.ContainsFunc(members, named) {
		return inspect.Cluster{}, noSuchMember(q.Stacks)
	}
	nodes := s.inspectMembers(ctx, members, q)
	if err := ctx.Err(); err != nil {
		return inspect.Cluster{}, err
	}
	return inspect.Assemble(s.net.ID().String(), nodes, s.announced()), nil
}

// Adopt counts the member with that ID as a process under this node, until disown.
func (s *Server) Adopt(id string) (disown func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.children[id] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.children, id)
	}
}

// InspectHere is Inspect for just this node and the processes that it has adopted.
func (s *Server) InspectHere(ctx context.Context, q inspect.Query) inspect.Cluster {
	self, members := s.net.ID(), s.members.Members()
	s.mu.Lock()
	here := slices.DeleteFunc(members, func(m discovery.Member) bool { return m.ID != self && !s.children[m.ID.String()] })
	s.mu.Unlock()
	return inspect.Assemble(self.String(), s.inspectMembers(ctx, here, q), nil)
}

func (s *Server) inspectMembers(ctx context.Context, members []discovery.Member, q inspect.Query) []inspect.Node {
	heard := s.gather(ctx, members, q)
	nodes := make([]inspect.Node, len(members))
	for i, m := range members {
		nodes[i] = inspect.Node{
			ID: m.ID.String(), Name: m.Name, Role: m.Role.String(), State: m.State.String(), Job: m.Scope,
			Addrs: m.Addrs[:min(len(m.Addrs), shownAddrs)], Labels: m.Labels, Workers: m.Workers, Snapshot: heard[m.ID],
		}
	}
	return nodes
}

func (s *Server) gather(ctx context.Context, members []discovery.Member, q inspect.Query) map[peer.ID]*inspect.Snapshot {
	r := &round{heard: map[peer.ID]*inspect.Snapshot{}, missing: len(members), whole: make(chan struct{})}
	for _, m := range members {
		r.heard[m.ID] = nil
	}
	s.mu.Lock()
	s.lastCall++
	call := s.lastCall
	s.rounds[call] = r
	s.mu.Unlock()

	queryFor := func(m discovery.Member) inspect.Query {
		own := q
		// Taking stacks stops a process, which those of other programs are spared.
		if !AnswersTo(m.ID.String(), m.Name, q.Stacks) || m.Scope != "" && m.Scope != q.Job {
			own.Stacks = ""
		}
		return own
	}
	askMissing := func() {
		for _, m := range members {
			s.mu.Lock()
			missing := r.heard[m.ID] == nil
			s.mu.Unlock()
			if missing && m.ID != s.net.ID() {
				s.net.SendInquiry(m.ID, inquiry{Call: call, Query: new(queryFor(m))}.encode())
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience(q))
	defer cancel()
	again := time.NewTimer(patience(q) / 2) // a datagram is lost when its path changes
	defer again.Stop()

	askMissing()
	own := s.Snapshot(ctx, queryFor(s.members.Self()))
	s.mu.Lock()
	r.hear(s.net.ID(), own)
	s.mu.Unlock()
	for ctx.Err() == nil {
		select {
		case <-again.C:
			askMissing()
		case <-r.whole:
			cancel()
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.rounds, call)
	return r.heard
}

// announced returns the programs that this member has been told of.
func (s *Server) announced() (jobs []inspect.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.programs {
		jobs = append(jobs, inspect.Job{ID: p.ID, App: p.App, Driver: p.Driver.String(), Program: true})
	}
	return jobs
}
