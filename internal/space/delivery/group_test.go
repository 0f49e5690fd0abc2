package delivery

import (
	"bytes"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// group is a few processes whose frames wait in one queue, for tests that set up one
// situation. Random runs are in internal/sim.
type group struct {
	t      testing.TB
	limits Limits
	procs  []*testProcess // by port
	queue  []func()
}

type testProcess struct {
	*Process     // nil until it is welcomed
	at           ownership.Endpoint
	isMailHolder bool
	kept         *HeldMail // what a mail holder starts with
	crashed      bool
	backlog      []func() // the frames that came before its welcome
	events       []Event
}

func newGroup(t testing.TB) *group {
	g := &group{t: t, limits: Limits{Credit: 16 * overhead, Total: 1 << 20, FirstWindow: 2 * overhead}}
	p := g.add()
	p.Process = Found(ownership.Member{Endpoint: p.at}, g.limits, g.sender(p))
	return g
}

func (g *group) add() *testProcess {
	p := &testProcess{at: ownership.Endpoint{Port: uint64(len(g.procs))}}
	g.procs = append(g.procs, p)
	return p
}

func (g *group) join(contact *testProcess) *testProcess {
	p := g.add()
	g.push(contact, func() { contact.Admit(ownership.Member{Endpoint: p.at, MailHolder: p.isMailHolder}) })
	return p
}

// push queues a call of p.
func (g *group) push(p *testProcess, call func()) {
	g.queue = append(g.queue, func() {
		if p.Process == nil {
			p.backlog = append(p.backlog, call)
		} else if !p.crashed {
			call()
			g.step(p)
		}
	})
}

// dialer returns a Dialer that hands each frame to send.
func dialer(send func(to ownership.Endpoint, head, body []byte)) Dialer {
	return func(to ownership.Endpoint) Conn {
		return Conn{Address: []byte("to"), Outlet: OutletFunc(func(rec *flow.Record) {
			head, body := rec.Open()
			send(to, bytes.Clone(head[len("to"):]), bytes.Clone(body))
		})}
	}
}

func (g *group) sender(from *testProcess) Dialer {
	return dialer(func(at ownership.Endpoint, head, body []byte) {
		to := g.procs[at.Port]
		g.push(to, func() {
			if err := to.Receive(&from.at, head, body); err != nil {
				g.t.Fatal(err)
			}
		})
	})
}

// crash ends p. The others hear of it behind the frames that it has sent.
func (g *group) crash(p *testProcess) {
	p.crashed = true
	for _, other := range g.procs {
		g.push(other, func() { other.Lost(func(at ownership.Endpoint) bool { return at == p.at }) })
	}
}

// step does for p what package space does after each call.
func (g *group) step(p *testProcess) {
	news := p.News()
	p.events = append(p.events, news.Events...)
	for _, a := range news.Admitted {
		g.queue = append(g.queue, func() { g.welcome(g.procs[a.Joiner.Port], a.Snapshot) })
	}
	if _, err := p.Ended(); err != nil {
		g.t.Fatalf("process %d ends with: %v", p.at.Port, err)
	}
}

func (g *group) welcome(p *testProcess, snapshot []byte) {
	var err error
	if p.Process, err = Join(snapshot, g.limits, g.sender(p), p.kept); err != nil {
		g.t.Fatal(err)
	}
	for _, call := range p.backlog {
		call()
	}
	g.step(p)
}

// deliver passes on one frame, and reports whether any was waiting.
func (g *group) deliver() bool {
	if len(g.queue) == 0 {
		return false
	}
	next := g.queue[0]
	g.queue = g.queue[1:]
	next()
	return true
}

func (g *group) settle() {
	for frames := 0; g.deliver(); frames++ {
		if frames > 1_000_000 {
			g.t.Fatal("the frames never stop")
		}
	}
}

// send sends a message to one ID, if there is room.
func (g *group) send(p *testProcess, id interval.Set) bool {
	sent := sendOne(p.Process, id[0].Lo, 0, []byte("mail"))
	g.step(p)
	return sent
}

func sendOne(p *Process, to uint64, tag int, data []byte) bool {
	sent, _ := p.TrySend(p.Self(), to, tag, nil, buffer.Slice{Bytes: data})
	return sent
}
