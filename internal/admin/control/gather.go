package control

import (
	"context"
	"slices"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
)

// shownAddrs is how many of a member's addresses a client gets, to ask it when the seed has gone.
const shownAddrs = 2

// Inspect asks all members at once for their snapshots, and returns when they have
// answered or the query's timeout has passed. It changes nothing, and opens no link.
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

// Adopt counts the member with that ID as a process under this node, until disown is called.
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
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(q))
	defer cancel()
	return cond.Map(members, func(m discovery.Member) inspect.Node {
		m.Addrs = m.Addrs[:min(len(m.Addrs), shownAddrs)]
		return inspect.Node{Member: describeMember(m), Snapshot: s.snapshotOf(ctx, m, q)}
	})
}

func describeMember(m discovery.Member) inspect.Member {
	return inspect.Member{
		ID: m.ID.String(), Name: m.Name, State: m.State.String(), Away: m.Away, Workers: m.Workers,
		Addrs: m.Addrs, Role: m.Role.String(), Labels: m.Labels, Job: m.Job(),
	}
}

// snapshotOf returns nil if the member does not answer.
func (s *Server) snapshotOf(ctx context.Context, m discovery.Member, q inspect.Query) *inspect.Snapshot {
	// Taking stacks pauses a process, so the processes of other programs are not asked for them.
	if !AnswersTo(m.ID.String(), m.Name, q.Stacks) || m.Scope != "" && m.Job() != q.Job {
		q.Stacks = ""
	}
	if m.ID == s.net.ID() {
		return s.Snapshot(ctx, q)
	}
	if m.Away {
		return nil
	}
	twice := snapshot
	twice.Resend = timeoutOf(q) / 2
	packed, err := twice.Call(ctx, s.net.RPC(), m.ID, q)
	if err != nil {
		return nil
	}
	return packed.unpack()
}

// announced returns the programs that this member knows of.
func (s *Server) announced() (jobs []inspect.Job) {
	for _, p := range s.knownPrograms() {
		jobs = append(jobs, inspect.Job{ID: p.ID, App: p.App, Driver: p.Driver.String(), Program: true})
	}
	return jobs
}
