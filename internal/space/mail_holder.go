package space

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// When the last process leaves a space, its messages for IDs that nobody holds must
// wait somewhere. So a node that stays in the cluster starts a mail holder: a process
// without an app, which leaves again as soon as a real one has joined.

// holdMail asks a node for a mail holder. The reply says whether the leaver can use it.
var holdMail = rpc.Method[mailRequest, bool]{Name: "hold mail", Limit: math.MaxInt}

type mailRequest struct {
	Space string
	Port  uint64 // of the leaver
}

// recruiting is the last process's search for a mail holder.
type recruiting struct {
	asking   bool
	declined []peer.ID
}

// Recruit asks the next node for a mail holder, or gives the messages up if none is left.
func (o owner) Recruit() {
	p, m, r := o.process, o.manager, &o.recruiting
	if r.asking {
		return
	}
	members, scope := m.members.Members(), m.members.Self().Scope // a scope's spaces end with it
	// Drivers come last, since the space would wait for one that is away.
	slices.SortStableFunc(members, func(a, b discovery.Member) int { return cmp.Compare(a.DriverWait, b.DriverWait) })
	i := slices.IndexFunc(members, func(node discovery.Member) bool {
		return node.State != discovery.Leaving && node.Scope == scope && !slices.Contains(r.declined, node.ID)
	})
	if r.asking = i >= 0; !r.asking {
		p.proc.GiveUpMail()
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spawn(func() {
		ctx, cancel := m.members.UntilAway(m.life, members[i].ID)
		defer cancel()
		started, _ := holdMail.Call(ctx, m.net.RPC(), members[i].ID, mailRequest{p.name, p.port}) // to go is to decline
		p.do(func() {
			if r.asking = false; !started {
				r.declined = append(r.declined, members[i].ID)
			}
		})
	})
}

func (m *Manager) startMailHolder(ctx context.Context, from peer.ID, req mailRequest) (bool, error) {
	m.mu.Lock()
	if err := checkName(req.Space); err != nil || m.stopped(nil) {
		m.mu.Unlock()
		return false, err
	}
	started := make(chan bool, 1)
	m.spawn(func() { // enter outlasts ctx, which the overlay ends when it closes
		p, err := m.enter(req.Space, true, nil)
		// On another side of a split it is of no use to the leaver, which must not ask again.
		started <- err == nil && p.hasMember(ownership.Endpoint{Node: from, Port: req.Port})
	})
	m.mu.Unlock()
	select {
	case ok := <-started:
		return ok, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (p *process) hasMember(at ownership.Endpoint) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.proc.Table().Members(), func(m ownership.Member) bool { return m.Endpoint == at })
}

// replaceMailHolder takes the mail of an evicted mail holder to the side that has gone on.
func (m *Manager) replaceMailHolder(name string, held *delivery.HeldMail) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped(held) {
		return
	}
	m.replacing++
	m.spawn(func() {
		_, _ = m.enter(name, true, held) // it fails only if the node is closed, which is a crash
		m.mu.Lock()
		defer m.mu.Unlock()
		m.replacing--
		m.changed.Raise()
	})
}
