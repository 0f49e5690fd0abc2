//go:build linux

package main

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// processes is a cluster of `phx join`.
type processes struct {
	*rig.Cluster
	seed *rig.Node
}

func (p *processes) add() error {
	n, err := p.Join(p.seed)
	if p.seed == nil {
		p.seed = n
	}
	return err
}

func (p *processes) access() (seed, token string) { return p.seed.Addr, p.Token() }

// throttleRate, in FLOP/s, lets two cores stand in for 16 nodes.
const throttleRate = 3e9

// throttled is a cluster of nodes in this process, on real links, whose handlers
// take as long as they would at throttleRate.
type throttled struct {
	ctx   context.Context
	token string

	mu    sync.Mutex
	nodes []*phoenix.Node
}

func newThrottled(ctx context.Context) *throttled { return &throttled{ctx: ctx, token: token.New()} }

func (t *throttled) add() error {
	cfg := phoenix.Config{Listen: "127.0.0.1:0", Token: t.token, Workers: 1, Apps: []cell.App{{Name: lu.App.Name, Plan: planThrottled}}}
	if seed, _ := t.access(); seed != "" {
		cfg.Seeds = []string{seed}
	}
	n, err := phoenix.Start(t.ctx, cfg)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.nodes = append(t.nodes, n)
	}
	return err
}

func (t *throttled) access() (seed, token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.nodes) > 0 {
		seed = t.nodes[0].Addr()
	}
	return seed, t.token
}

func (t *throttled) Close() {
	for _, n := range t.nodes {
		n.Close()
	}
}

func planThrottled(params []byte) (cell.Plan, error) {
	plan, err := lu.App.Plan(params)
	fast := plan.New
	plan.New = func(id vnode.ID) cell.Cell { return slowCell{fast(id).(luCell)} }
	return plan, err
}

type luCell interface {
	cell.Cell
	cell.Prioritizer
	cell.Coster
	io.Closer
}

type slowCell struct{ luCell }

func (c slowCell) Handle(ctx cell.Context, msg cell.Message) error {
	began, before := time.Now(), c.Cost().Work
	err := c.luCell.Handle(ctx, msg)
	time.Sleep(time.Duration((before-c.Cost().Work)/throttleRate*float64(time.Second)) - time.Since(began))
	return err
}
