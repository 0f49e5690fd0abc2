package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	ringNodes    = 16
	messages     = 64 // from each node to each other
	messageBytes = 32 << 10
	// The buffers are a thirty-second of the defaults.
	tinyCreditBytes = 64 << 10
	tinyPoolBytes   = 512 << 10
)

// tinyBuffers are two uses of the same memory. A node of a ring has two links.
var tinyBuffers = []struct {
	use string
	cfg routing.Config
}{
	{"shared pool", routing.Config{LinkCreditBytes: tinyCreditBytes, RelayPoolBytes: tinyPoolBytes}},
	{"even split", routing.Config{LinkCreditBytes: tinyCreditBytes + tinyPoolBytes/2, RelayPoolBytes: -1}},
}

// ring is nodes in this process, each able to connect only to the two beside it.
type ring struct {
	nodes []ringNode
	// due counts the messages that have yet to arrive.
	due        atomic.Int64
	disordered atomic.Bool
}

type ringNode struct {
	net     *routing.Overlay
	members *discovery.Membership
}

// ringResult describes one exchange among all pairs.
type ringResult struct {
	bytes int
	took  time.Duration
	// peakBytes is the most by which the live heap grew. All messages share one
	// body, so that is what links, relays and receivers held.
	peakBytes int
}

// runRing has every node of a ring queue its messages for every other, all at
// once, and waits until they have arrived.
func runRing(ctx context.Context, buffers routing.Config) (ringResult, error) {
	r := &ring{}
	defer r.close()
	if err := r.build(ctx, buffers); err != nil {
		return ringResult{}, fmt.Errorf("build the ring: %w", err)
	}
	total := ringNodes * (ringNodes - 1) * messages
	r.due.Store(int64(total))
	body := make([]byte, messageBytes)
	idle, start := liveHeap(), time.Now()
	for number := range uint64(messages) {
		for _, from := range r.nodes {
			for _, to := range r.nodes {
				if from != to {
					from.net.Send(to.net.ID(), routing.ChannelJobs, binary.LittleEndian.AppendUint64(nil, number), body)
				}
			}
		}
	}
	peak := idle
	err := poll(ctx, func() bool {
		peak = max(peak, liveHeap())
		return r.due.Load() <= 0
	})
	switch {
	case err != nil:
		return ringResult{}, fmt.Errorf("%d of %d messages are stuck: %w", r.due.Load(), total, err)
	case r.disordered.Load():
		return ringResult{}, errors.New("a message arrived out of turn")
	}
	return ringResult{total * messageBytes, time.Since(start), peak - idle}, nil
}

func (r *ring) build(ctx context.Context, cfg routing.Config) error {
	network := memnet.New()
	for i := range ringNodes {
		for j := range i {
			if distance(i, j) > 1 {
				network.Cut(fmt.Sprint(i), fmt.Sprint(j))
			}
		}
		cfg.Token, cfg.Network = "the token of the ring", network.Host(fmt.Sprint(i))
		if err := r.add(ctx, cfg); err != nil {
			return err
		}
	}
	return poll(ctx, r.closedLoop)
}

func (r *ring) add(ctx context.Context, cfg routing.Config) error {
	net, err := routing.New(cfg)
	if err != nil {
		return err
	}
	members, err := discovery.New(net, discovery.Config{Name: fmt.Sprint(len(r.nodes))})
	if err != nil {
		return errors.Join(err, net.Close())
	}
	next := map[peer.ID]uint64{}
	var handling sync.Mutex
	net.Handle(routing.ChannelJobs, routing.Handler{Receive: func(from peer.ID, head, _ []byte) {
		handling.Lock()
		defer handling.Unlock()
		if binary.LittleEndian.Uint64(head) != next[from] {
			r.disordered.Store(true)
		}
		next[from]++
		r.due.Add(-1)
	}})
	net.Start()
	r.nodes = append(r.nodes, ringNode{net, members})
	if len(r.nodes) == 1 {
		return nil
	}
	return members.Join(ctx, []string{r.nodes[len(r.nodes)-2].net.Addr()})
}

// closedLoop reports whether all know all, and go the shorter way round.
func (r *ring) closedLoop() bool {
	for i, from := range r.nodes {
		for j, to := range r.nodes {
			if route, ok := from.net.Route(to.net.ID()); !ok || route.Hops != distance(i, j) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(r.nodes, func(n ringNode) bool { return len(n.members.Members()) != ringNodes })
}

func (r *ring) close() {
	for _, n := range r.nodes {
		n.members.Close()
		n.net.Close()
	}
}

func distance(i, j int) int {
	d := max(i-j, j-i)
	return min(d, ringNodes-d)
}

func liveHeap() int {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func poll(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
