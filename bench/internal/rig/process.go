//go:build linux

package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/token"
)

// Cluster starts processes of phx on loopback, with a token of their own.
type Cluster struct {
	// Caches, if set, is a folder in which each process gets a cache folder of its own,
	// as it would have on a machine of its own.
	Caches string

	phx, token string
	ctx        context.Context
	kill       context.CancelFunc
	running    sync.WaitGroup
}

// NewCluster returns a cluster with no node yet. Its processes are killed when
// ctx ends, or this process.
func NewCluster(ctx context.Context, phx string) *Cluster {
	c := &Cluster{phx: phx, token: token.New()}
	c.ctx, c.kill = context.WithCancel(ctx)
	return c
}

// KeepToLoopback is for a cluster that runs a verb without --listen. It shortens the token,
// with which no node listens elsewhere. Call it before any process starts.
func (c *Cluster) KeepToLoopback() { c.token = c.token[:12] }

// Token returns the cluster's token.
func (c *Cluster) Token() string { return c.token }

// Close kills the processes, and waits for them.
func (c *Cluster) Close() {
	c.kill()
	c.running.Wait()
}

// Process is a running command.
type Process struct {
	*os.Process
	// Exited is closed once the process has ended.
	Exited chan struct{}

	args           []string
	stdout, stderr transcript
	err            error // set before Exited is closed
}

// Start runs phx with these arguments, on loopback and with its result in JSON.
func (c *Cluster) Start(args ...string) (*Process, error) {
	p := &Process{Exited: make(chan struct{}), args: args}
	own := []string{"--json"}
	if !slices.Contains(args, "--listen") && args[0] != "wait" && args[0] != "logs" { // which have no such flag; see KeepToLoopback
		own = append(own, "--listen", "127.0.0.1:0")
	}
	dash := slices.Index(append(slices.Clip(args), "--"), "--") // a program's arguments come last
	cmd := exec.CommandContext(c.ctx, c.phx, slices.Concat(args[:dash], own, args[dash:])...)
	cmd.Env = append(os.Environ(), token.Env+"="+c.token)
	if c.Caches != "" {
		cache, err := os.MkdirTemp(c.Caches, "cache-")
		if err != nil {
			return nil, err
		}
		cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+cache)
	}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	c.running.Go(func() {
		defer close(p.Exited)
		p.err = cmd.Wait()
	})
	return p, nil
}

// Wait returns once the process has exited. An error has its log.
func (p *Process) Wait() error {
	if <-p.Exited; p.err != nil {
		return p.blame(p.err)
	}
	return nil
}

func (p *Process) blame(err error) error {
	return fmt.Errorf("phx %s: %w\n%s", strings.Join(p.args, " "), err, p.stderr.bytes())
}

// Await returns as soon as the process has written text to standard error.
func (p *Process) Await(text string) error { return p.await(&p.stderr, text) }

func (p *Process) await(out *transcript, text string) error {
	for tick, exited := time.Tick(5*time.Millisecond), false; !bytes.Contains(out.bytes(), []byte(text)); {
		if exited {
			return p.blame(fmt.Errorf("it ended without printing %q", text))
		}
		select {
		case <-tick:
		case <-p.Exited:
			exited = true
		}
	}
	return nil
}

// Printed reports whether the process has written text to standard output.
func (p *Process) Printed(text string) bool { return bytes.Contains(p.stdout.bytes(), []byte(text)) }

// Memory returns the process's [Memory] of that kind.
func (p *Process) Memory(kind string) float64 { return Memory(p.Process, kind) }

// PeakMemory returns the most that the process has had resident, in bytes.
func (p *Process) PeakMemory() float64 { return p.Memory("VmHWM") }

// Result is what `phx run lu` prints. A sort fills the fields that it shares, and a program those and Output.
type Result struct {
	Seconds, GFLOPS                float64
	Job, Digest, Kernel, Output    string
	Moves, Checkpoints, Recoveries int
	Nodes                          []struct {
		BytesIn float64 `json:"bytes_in"`
	}
}

// Result waits for a `phx run`, which must succeed.
func (p *Process) Result() (r Result, err error) {
	if err := p.Wait(); err != nil {
		return r, err
	}
	err = json.Unmarshal(p.stdout.bytes(), &r)
	return r, err
}

// Node is a member of the cluster.
type Node struct {
	*Process
	Name, Addr string
	token      string
}

// Join adds a node with one worker. With no seed it founds the cluster.
func (c *Cluster) Join(seed *Node, flags ...string) (*Node, error) {
	args := []string{"start", "--workers", "1"}
	if seed != nil {
		args = []string{"join", "--workers", "1", "--seed", seed.Addr}
	}
	p, err := c.Start(append(args, flags...)...)
	if err != nil {
		return nil, err
	}
	if err := p.await(&p.stdout, "\n"); err != nil {
		return nil, err
	}
	n := &Node{Process: p, token: c.token}
	return n, json.Unmarshal(p.stdout.bytes(), n)
}

// Found starts the cluster's first nodes.
func (c *Cluster) Found(count int, flags ...string) ([]*Node, error) {
	var nodes []*Node
	var seed *Node
	for range count {
		n, err := c.Join(seed, flags...)
		if err != nil {
			return nil, err
		}
		nodes, seed = append(nodes, n), n
	}
	return nodes, nil
}

// FoundPinned is Found with each node, and the programs that it runs, on one of the CPUs.
// It follows [Confine], and later processes may use all of them again.
func (c *Cluster) FoundPinned(cpus []int) ([]*Node, error) {
	var nodes []*Node
	var seed *Node
	for _, cpu := range cpus {
		err := Pin(cpu)
		if err == nil {
			seed, err = c.Join(seed)
		}
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, seed)
	}
	return nodes, Pin(cpus...)
}

// Status returns what `phx status` would show with the node as its seed.
func (n *Node) Status(ctx context.Context) (control.Status, error) {
	status, err := control.Client{Seeds: []string{n.Addr}, Token: n.token}.Status(ctx)
	if err != nil {
		return status, n.blame(err)
	}
	return status, nil
}

// Load returns what the node says of its own load.
func (n *Node) Load(ctx context.Context) (inspect.Load, error) {
	status, err := control.Client{Seeds: []string{n.Addr}, Token: n.token}.StatusWithLoads(ctx)
	for _, m := range status.Members {
		if m.Name == n.Name && m.Load != nil {
			return *m.Load, nil
		}
	}
	return inspect.Load{}, n.blame(cmp.Or(err, errors.New("its status lacks its load")))
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	data []byte
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, b...)
	return len(b), nil
}

func (t *transcript) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.data
}
