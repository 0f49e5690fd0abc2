//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/link"
)

// place calls f where a process is to start.
type place func(f func() error) error

func here(f func() error) error { return f() }

// cluster is members that each run in a folder of their own.
type cluster struct {
	*rig.Cluster
	phx, dir string
	nodes    []*rig.Node
	asker    link.Network // from where the seed can be reached; nil on loopback
	content  []byte       // of the file that is copied
}

func (b bench) newCluster(ctx context.Context) (*cluster, error) {
	dir, err := os.MkdirTemp(b.dir, "phx-spread-")
	if err != nil {
		return nil, err
	}
	return &cluster{Cluster: rig.NewCluster(ctx, b.phx), phx: b.phx, dir: dir}, nil
}

func (c *cluster) close() {
	c.Close()
	_ = os.RemoveAll(c.dir) // there is nothing else to try
}

// join starts a member, and waits only for the first.
func (c *cluster) join(at place, flags ...string) error {
	name := fmt.Sprint("n", len(c.nodes))
	home := filepath.Join(c.dir, name)
	if err := os.Mkdir(home, 0o700); err != nil {
		return err
	}
	if err := os.Chdir(home); err != nil {
		return err
	}
	flags = append(flags, "--name", name)
	return at(func() (err error) {
		n := &rig.Node{Name: name}
		if len(c.nodes) == 0 {
			n, err = c.Join(nil, flags...)
		} else {
			n.Process, err = c.Start(append([]string{"join", "--workers", "1", "--seed", c.nodes[0].Addr}, flags...)...)
		}
		c.nodes = append(c.nodes, n)
		return err
	})
}

// settle waits until the seed knows all members, and then for up to 5 s until together
// they use less than half a CPU. On a slow machine, a crowd never does.
func (c *cluster) settle(ctx context.Context) error {
	const look = 250 * time.Millisecond
	seed := control.Client{Seeds: []string{c.nodes[0].Addr}, Token: c.Token(), Network: c.asker}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(look) {
		status, err := seed.Status(ctx)
		if err != nil {
			return err
		}
		if len(status.Members) == len(c.nodes) {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the seed lists %d members and not %d", len(status.Members), len(c.nodes))
		}
	}
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); {
		before := c.cpu()
		if time.Sleep(look); c.cpu()-before < look/2 {
			break
		}
	}
	return nil
}

// cpu returns the processor time that the members have used.
func (c *cluster) cpu() (used time.Duration) {
	for _, n := range c.nodes {
		used += rig.CPU(n.Process.Process)
	}
	return used
}

// makeFile makes the file that copy sends.
func (c *cluster) makeFile(size int) error {
	c.content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(c.content) // it cannot fail
	return os.WriteFile(filepath.Join(c.dir, "file"), c.content, 0o600)
}

// run returns the output of a verb, and the seconds from its start to its exit.
func (c *cluster) run(ctx context.Context, at place, args ...string) (out []byte, seconds float64, err error) {
	cmd := exec.CommandContext(ctx, c.phx, args...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), token.Env+"="+c.Token(), "PHX_SEED="+c.nodes[0].Addr)
	start := time.Now()
	if err := at(func() (err error) { out, err = cmd.CombinedOutput(); return err }); err != nil {
		return nil, 0, fmt.Errorf("phx %v: %w\n%s", args, err, out)
	}
	return out, time.Since(start).Seconds(), nil
}

// copy times a copy to the last members. It then checks and removes the copies.
func (c *cluster) copy(ctx context.Context, from place, members int) (seconds float64, err error) {
	if err := c.settle(ctx); err != nil {
		return 0, err
	}
	to := c.nodes[len(c.nodes)-members:]
	args := []string{"cp", "file", "copy"}
	for _, n := range to {
		if members < len(c.nodes) {
			args = append(args, "--on", n.Name)
		}
	}
	if _, seconds, err = c.run(ctx, from, args...); err != nil {
		return 0, err
	}
	for _, n := range to {
		path := filepath.Join(c.dir, n.Name, "copy")
		if got, err := os.ReadFile(path); err != nil {
			return 0, err
		} else if !bytes.Equal(got, c.content) {
			return 0, fmt.Errorf("%s has a wrong copy", n.Name)
		}
		if err := os.Remove(path); err != nil {
			return 0, err
		}
	}
	return seconds, nil
}
