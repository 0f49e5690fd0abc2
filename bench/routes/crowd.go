//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/token"
)

const convergeLimit = 2 * time.Minute

// crowd is the processes, and what their logs have said.
type crowd struct {
	phx, token string
	size       int
	began      time.Time
	nodes      []*node
	converged  chan error

	mu              sync.Mutex
	routes, members share
	setbacks        int // how often a node's list of members has shrunk
}

type node struct {
	cmd             *exec.Cmd
	stdout          io.Reader
	routes, members int
}

// share follows a count of ordered pairs, and when it first had most and all.
type share struct {
	pairs     int
	most, all time.Duration
}

func (s *share) add(pairs, total int, now time.Duration) {
	s.pairs += pairs
	if s.most == 0 && s.pairs*10 >= total*9 {
		s.most = now
	}
	if s.all == 0 && s.pairs == total {
		s.all = now
	}
}

func newCrowd(phx string, size int) *crowd {
	return &crowd{phx: phx, token: token.New(), size: size, converged: make(chan error, 1)}
}

func (c *crowd) start(ctx context.Context) error {
	c.began = time.Now()
	if err := c.spawn(ctx, "start"); err != nil {
		return err
	}
	seed, err := c.nodes[0].addr()
	for err == nil && len(c.nodes) < c.size {
		err = c.spawn(ctx, "join", "--seed", seed)
	}
	return err
}

func (c *crowd) spawn(ctx context.Context, args ...string) (err error) {
	args = append(args, "--json", "--listen", "127.0.0.1:0", "--log-level", "info")
	n := &node{cmd: exec.CommandContext(ctx, c.phx, args...)}
	n.cmd.Env = append(os.Environ(), token.Env+"="+c.token)
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if n.stdout, err = n.cmd.StdoutPipe(); err != nil {
		return err
	}
	log, err := n.cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := n.cmd.Start(); err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	go c.follow(n, log)
	return nil
}

// addr may be called once.
func (n *node) addr() (string, error) {
	var member struct{ Addr string }
	err := json.NewDecoder(n.stdout).Decode(&member)
	return member.Addr, err
}

func (c *crowd) follow(n *node, log io.Reader) {
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		last = lines.Text()
		_, counts, _ := strings.Cut(last, " members=")
		var members, routes int
		if _, err := fmt.Sscanf(counts, "%d routes=%d", &members, &routes); err == nil {
			c.note(n, members-1, routes)
		}
	}
	c.finish(fmt.Errorf("a node has exited: %s", last))
}

func (c *crowd) note(n *node, members, routes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, total := time.Since(c.began), c.size*(c.size-1)
	c.routes.add(routes-n.routes, total, now)
	c.members.add(members-n.members, total, now)
	if members < n.members {
		c.setbacks++
	}
	if n.routes, n.members = routes, members; c.routes.all > 0 && c.members.all > 0 {
		c.finish(nil)
	}
}

func (c *crowd) finish(err error) {
	select {
	case c.converged <- err:
	default:
	}
}

func (c *crowd) converge(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, convergeLimit)
	defer cancel()
	for tick := time.Tick(2 * time.Second); ; {
		select {
		case err := <-c.converged:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			c.mu.Lock()
			pairs := c.routes.pairs
			c.mu.Unlock()
			fmt.Printf("  %4.1f s: %d%% of pairs have a route; %.1f s of CPU used, %.1f s by the seed\n", time.Since(c.began).Seconds(),
				100*pairs/(c.size*(c.size-1)), c.cpu().Seconds(), rig.CPU(c.nodes[0].cmd.Process).Seconds())
		}
	}
}

func (c *crowd) cpu() (total time.Duration) {
	for _, n := range c.nodes {
		total += rig.CPU(n.cmd.Process)
	}
	return total
}

// verify asks each joiner whether it has a route to every member.
func (c *crowd) verify(ctx context.Context) error {
	var pairs, hops, longest int
	for _, n := range c.nodes[1:] {
		addr, err := n.addr()
		if err != nil {
			return err
		}
		status, err := control.Client{Seeds: []string{addr}, Token: c.token}.Status(ctx)
		if err != nil {
			return err
		}
		for _, m := range status.Members {
			if m.Hops != nil && *m.Hops > 0 {
				pairs, hops, longest = pairs+1, hops+*m.Hops, max(longest, *m.Hops)
			}
		}
	}
	if pairs != (c.size-1)*(c.size-1) {
		return errors.New("the nodes' status shows pairs without a route")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Printf("routes have %.2f hops on average, and %d at most; members were given up %d times\n",
		float64(hops)/float64(pairs), longest, c.setbacks)
	return nil
}

func (c *crowd) kill() {
	for _, n := range c.nodes {
		_ = n.cmd.Process.Kill() // it may have exited
	}
	for _, n := range c.nodes {
		_ = n.cmd.Wait() // it was killed
	}
}
