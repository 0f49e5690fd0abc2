package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/sim/netlab"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/vnode"
)

// waitLimit bounds every wait. Only a failure comes near it.
const waitLimit = 45 * time.Second

// Agent is a running node. Its methods fail its lab, and it ends with the lab.
type Agent struct {
	Name string
	Host *netlab.Host

	self   vnode.ID
	cmd    *exec.Cmd
	client *rpc.Client
	log    bytes.Buffer
	kill   func()
}

// Start returns once a node on host is a member. With no seed it founds a cluster.
func Start(host *netlab.Host, name string, seeds ...netip.Addr) *Agent {
	lab := host.Lab()
	program, err := os.Executable()
	lab.Must(err)
	a := &Agent{Name: name, Host: host, cmd: exec.Command(program)}
	a.cmd.Env, a.cmd.Stderr = append(os.Environ(), roleEnv+"=1"), &a.log
	requests, err := a.cmd.StdinPipe()
	lab.Must(err)
	replies, err := a.cmd.StdoutPipe()
	lab.Must(err)
	lab.Must(host.Start(a.cmd))
	a.client = rpc.NewClient(pipes{replies, requests})
	a.kill = sync.OnceFunc(func() {
		_ = a.cmd.Process.Kill() // it may have crashed
		_ = a.cmd.Wait()         // it reports the signal
	})
	lab.OnClose(a.kill)

	cfg := Config{Name: name}
	for _, seed := range seeds {
		cfg.Seeds = append(cfg.Seeds, seed.String())
	}
	a.self = call[vnode.ID](a, "Join", cfg)
	return a
}

func call[Reply, Args any](a *Agent, method string, args Args) (reply Reply) {
	var err error
	select {
	case done := <-a.client.Go("node."+method, args, &reply, nil).Done:
		err = done.Error
	case <-time.After(waitLimit):
		err = errors.New("no answer")
	}
	a.must(method, err)
	return reply
}

func (a *Agent) must(what string, err error) {
	if err != nil {
		a.Host.Lab().Must(fmt.Errorf("%s: %s: %w\nIts log:\n%s", a.Name, what, err, a.Kill()))
	}
}

// Kill ends the process as a crash would, and returns its log.
func (a *Agent) Kill() string {
	a.kill()
	return a.log.String()
}

// Signal sends the process a signal.
func (a *Agent) Signal(sig os.Signal) { a.must("signal", a.cmd.Process.Signal(sig)) }

// Spin keeps as many of the node's goroutines busy from now on.
func (a *Agent) Spin(goroutines int) { call[struct{}](a, "Spin", goroutines) }

// Troubles returns all that went wrong so far: members that failed, messages out
// of turn, and errors.
func (a *Agent) Troubles() []string { return call[Seen](a, "Seen", struct{}{}).Troubles }

// Control returns a client that asks this node, from its own host.
func (a *Agent) Control() control.Client {
	return control.Client{Seeds: []string{fmt.Sprint("127.0.0.1:", link.DefaultPort)}, Token: token, Network: a.Host}
}

// PathTo returns the names along the settled path to another agent.
func (a *Agent) PathTo(to *Agent) []string {
	a.await("gossip of "+to.Name, func() bool {
		status, err := a.Control().Status(context.Background())
		a.must("status", err)
		return slices.ContainsFunc(status.Members, func(m control.Member) bool { return m.Name == to.Name && m.Hops != nil })
	})
	path, err := a.Control().Ping(context.Background(), to.Name)
	a.must("ping "+to.Name, err)
	return path.Path
}

// Deliver sends one message of at least 8 bytes, and returns how long it took.
func (a *Agent) Deliver(to *Agent, size int) time.Duration {
	return call[time.Duration](a, "Deliver", Order{to.self, Load{Bytes: size}})
}

func (a *Agent) await(what string, done func() bool) {
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.must("waiting for "+what, fmt.Errorf("gave up; its troubles are %q", a.Troubles()))
		}
	}
}

// Load is how heavy a stream is.
type Load struct {
	// Bytes is the size of each message, at least 8.
	Bytes int
	// Pause is the rest after each. With none, a stream fills its path.
	Pause time.Duration
}

// Tally is what has arrived of a stream, each message once and in order.
type Tally struct {
	Messages   uint64
	LongestGap time.Duration
	last       time.Time
}

// Stream is numbered messages from one agent to another.
type Stream struct{ from, to *Agent }

// Stream starts a stream.
func (a *Agent) Stream(to *Agent, load Load) Stream {
	call[struct{}](a, "Stream", Order{to.self, load})
	return Stream{a, to}
}

func (s Stream) tally() Tally { return call[Seen](s.to, "Seen", struct{}{}).Inflows[s.from.self] }

// Await waits for as many further messages to arrive.
func (s Stream) Await(messages uint64) { s.reach(s.tally().Messages + messages) }

func (s Stream) reach(messages uint64) {
	s.to.await(fmt.Sprintf("message %d from %s", messages, s.from.Name), func() bool { return s.tally().Messages >= messages })
}

// Finish stops all that the sender sends, and demands that this stream arrives whole.
func (s Stream) Finish() Tally {
	sent := call[map[vnode.ID]uint64](s.from, "Stop", struct{}{})[s.to.self]
	s.reach(sent)
	tally := s.tally()
	if tally.Messages != sent {
		s.to.must("stream from "+s.from.Name, fmt.Errorf("%d messages arrived, but %d were sent", tally.Messages, sent))
	}
	return tally
}
