package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var churnSeeds = flag.Uint64("seeds", 2, "how many seeds TestChurn tries")

const (
	streamCells = 24
	// tagTick has a cell send. Any other tag is a number among the sender's sends.
	tagTick = -1
)

// recipients gives the cells that a sender's nth send goes to. A receiver works
// it out too, and so knows which number must come next.
func recipients(seed uint64, from vnode.ID, n int) vnode.Set {
	rng := rand.New(rand.NewPCG(seed, uint64(from)<<32+uint64(n)))
	lo := vnode.ID(rng.IntN(streamCells))
	switch kind := rng.IntN(4); {
	case kind == 0 && from != cell.Driver:
		return vnode.Of(cell.Driver)
	case kind == 1:
		return vnode.Range(lo, min(lo+8, streamCells)).Union(vnode.Of(lo / 2))
	}
	return vnode.Of(lo)
}

// streams is one end of the numbered streams to and from all others.
type streams struct {
	seed uint64
	Sent int
	// Next is, for each sender, the first of its sends not yet accounted for.
	Next map[vnode.ID]int
}

func (s *streams) take(msg cell.Message) error {
	want := s.Next[msg.From]
	for !recipients(s.seed, msg.From, want).Contains(msg.To) {
		want++
	}
	if msg.Tag != want || string(msg.Data) != fmt.Sprint(msg.From, want) {
		return fmt.Errorf("got number %d (%q) from %d, want %d", msg.Tag, msg.Data, msg.From, want)
	}
	s.Next[msg.From] = want + 1
	return nil
}

// streamer is a cell that sends on every tick, until it is stopped. It puts its
// mail off in bursts, so that a move finds a backlog.
type streamer struct {
	streams
	*churn
	Ticks int
	Done  bool
}

// churn is what the cells of a run share with the test.
type churn struct {
	stop            atomic.Bool
	sent, delivered atomic.Int64 // to cells
	output          atomic.Int64
}

func (s *streamer) Priority(msg cell.Message) int {
	switch {
	case msg.Tag == tagTick:
		return 3
	case !s.Done && s.Ticks%8 > 3:
		return cell.Later
	}
	return int(msg.From % 3)
}

func (s *streamer) Handle(ctx cell.Context, msg cell.Message) error {
	if msg.Tag != tagTick {
		s.delivered.Add(1)
		return s.take(msg)
	}
	if s.Done = s.stop.Load(); s.Done {
		return nil
	}
	// Simulated time stands still during a move. Bursts keep the traffic going.
	if s.Ticks++; s.Ticks%2 == 0 {
		time.Sleep(time.Millisecond)
	}
	to, data := recipients(s.seed, msg.To, s.Sent), fmt.Append(nil, msg.To, s.Sent)
	if to.Contains(cell.Driver) {
		s.output.Add(1)
		ctx.Send(cell.Driver, s.Sent, data)
	} else {
		s.sent.Add(int64(to.Len()))
		ctx.Multicast(to.Subtract(vnode.Of(msg.To)), s.Sent, data)
	}
	// Its own mail would hold its ticks up if it were put off.
	if to.Contains(msg.To) {
		s.delivered.Add(1)
	}
	s.Sent++
	ctx.Send(msg.To, tagTick, nil)
	return nil
}

func (s *streamer) AppendBinary(b []byte) ([]byte, error) {
	state, err := json.Marshal(s)
	return append(b, state...), err
}

func (s *streamer) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, s) }

func TestChurn(t *testing.T) {
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run := &churn{}
			app := appOf(cell.Plan{Rows: 4, Cols: streamCells / 4, Scatter: seed%2 == 1, New: func(vnode.ID) cell.Cell {
				return &streamer{streams: streams{seed: seed, Next: map[vnode.ID]int{}}, churn: run}
			}})
			simulate(t, app, func(t *testing.T, c *cluster) { run.test(t, c, seed) })
		})
	}
}

func (run *churn) test(t *testing.T, c *cluster, seed uint64) {
	nodes := []*node{c.add("first")}
	r := c.start(cell.Options{}, func(ctx context.Context, job cell.Job) error { return run.drive(ctx, job, seed) }).await()

	rng := rand.New(rand.NewPCG(seed, 0))
	var leaves []func()
	for i := range 12 {
		time.Sleep(time.Duration(rng.IntN(45)) * time.Millisecond)
		if len(nodes) > 1 && rng.IntN(5) < len(nodes) {
			k := rng.IntN(len(nodes))
			leaves = append(leaves, leaveTogether(t, nodes[k]))
			nodes = slices.Delete(nodes, k, k+1)
		} else {
			nodes = append(nodes, c.add(fmt.Sprint("n", i), workers(1+rng.IntN(2))))
		}
	}
	// The last changes may fall into the wait for quiet.
	run.stop.Store(true)
	report := r.succeeds()
	for _, wait := range leaves {
		wait()
	}
	if report.Moves < streamCells/2 || run.delivered.Load() < 200 {
		t.Errorf("only %d moves and %d messages", report.Moves, run.delivered.Load())
	}
	wantClean(t, nodes...)
}

func (run *churn) drive(ctx context.Context, job cell.Job, seed uint64) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var read atomic.Int64
	go func() {
		in := streams{seed: seed, Next: map[vnode.ID]int{}}
		for ctx.Err() == nil {
			msg, err := job.Recv(ctx)
			if err == nil {
				err = in.take(msg)
			}
			if err != nil {
				fail(err)
			}
			read.Add(1)
		}
	}()

	err := job.Multicast(ctx, vnode.Range(0, streamCells), tagTick, nil)
	for n := 0; err == nil && !run.stop.Load(); n++ {
		to := recipients(seed, cell.Driver, n)
		run.sent.Add(int64(to.Len()))
		err = job.Multicast(ctx, to, n, fmt.Append(nil, cell.Driver, n))
		time.Sleep(2 * time.Millisecond)
	}
	if err == nil {
		err = job.Quiet(ctx)
	}
	if sent, delivered := run.sent.Load(), run.delivered.Load(); err == nil && sent != delivered {
		return fmt.Errorf("quiet with %d of %d messages handled", delivered, sent)
	}
	for read.Load() < run.output.Load() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return cmp.Or(context.Cause(ctx), err)
}
