package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	tagMake = iota // has a cell make its next piece
	tagPiece
	tagOpen
	tagNap
	tagSpin
)

// A flood is of 96 MiB, which is several times the nodes' memory.
const (
	floodMemory = 24 * mib
	floodPieces = 384
)

var floodPiece = make([]byte, 256<<10)

// flood is an app whose cells make pieces as fast as they can, and take time to use them.
type flood struct {
	// next returns where a cell sends the pieces that it makes or gets, or else itself.
	next func(id vnode.ID, tag int) vnode.ID
	// priority, if set, is the cells' Priority.
	priority func(*floodCell, cell.Message) int
	pieces   int
	used     atomic.Int64
}

type floodCell struct {
	app        *flood `cell:"scratch"`
	made, used int
	open       bool
}

func (c *floodCell) Handle(ctx cell.Context, msg cell.Message) error {
	switch to := c.app.next(msg.To, msg.Tag); {
	case msg.Tag == tagOpen:
		c.open = true
	case msg.Tag == tagNap:
		time.Sleep(200 * time.Millisecond)
	case msg.Tag == tagSpin:
		if time.Sleep(time.Millisecond); !c.open {
			ctx.Send(msg.To, tagSpin, nil)
		}
	case msg.Tag == tagMake:
		time.Sleep(100 * time.Microsecond)
		cell.Give(ctx, to, tagPiece, floodPiece)
		if c.made++; c.made < c.app.pieces {
			ctx.Send(msg.To, tagMake, nil)
		} else {
			ctx.Send(c.app.next(msg.To, tagOpen), tagOpen, nil)
		}
	case to != msg.To:
		cell.Give(ctx, to, tagPiece, msg.Data)
	default:
		time.Sleep(10 * time.Millisecond)
		c.used++
		c.app.used.Add(1)
	}
	return nil
}

type rankedFloodCell struct{ floodCell }

func (c *rankedFloodCell) Priority(msg cell.Message) int { return c.app.priority(&c.floodCell, msg) }

func (f *flood) app(cells int) cell.App {
	return row(cells, 0, func(vnode.ID) cell.Cell {
		if f.priority != nil {
			return cell.Auto(&rankedFloodCell{floodCell{app: f}})
		}
		return cell.Auto(&floodCell{app: f})
	})
}

// pipeline has each cell pass its pieces on, and the last use them.
func pipeline(cells vnode.ID) func(vnode.ID, int) vnode.ID {
	return func(id vnode.ID, _ int) vnode.ID { return min(id+1, cells-1) }
}

// start adds the nodes, and has the sources begin.
func (f *flood) start(c *cluster, nodes int, options cell.Options, sources vnode.Set) *running {
	for i := range nodes {
		c.add(fmt.Sprint("node", i), workers(2), memory(floodMemory))
	}
	options.MinNodes = nodes
	r := c.start(options, nil).await()
	must(c.t, r.job.Multicast(c.t.Context(), sources, tagMake, nil))
	return r
}

func (f *flood) finish(r *running, sources int) cell.Report {
	r.t.Helper()
	must(r.t, r.job.Quiet(r.t.Context()))
	if used := f.used.Load(); used != int64(sources*f.pieces) {
		r.t.Errorf("%d pieces were used, of %d from each of %d cells", used, f.pieces, sources)
	}
	return r.finish()
}

func TestAFloodIsSlowed(t *testing.T) {
	ring := func(cells vnode.ID) func(vnode.ID, int) vnode.ID {
		return func(id vnode.ID, tag int) vnode.ID {
			if tag == tagMake {
				return (id + 1) % cells
			}
			return id
		}
	}
	makeFirst := func(_ *floodCell, msg cell.Message) int { return msg.Tag }
	for name, tc := range map[string]struct {
		cells, sources int
		next           func(vnode.ID, int) vnode.ID
		priority       func(*floodCell, cell.Message) int
	}{
		"a pair":                {2, 1, pipeline(2), nil},
		"an urgent sender":      {2, 1, pipeline(2), makeFirst},
		"a pipeline":            {4, 1, pipeline(4), nil},
		"a long pipeline":       {16, 1, pipeline(16), nil},
		"many senders":          {8, 7, func(vnode.ID, int) vnode.ID { return 7 }, nil},
		"two that flood back":   {2, 2, ring(2), nil},
		"a cycle of full cells": {4, 4, ring(4), nil},
	} {
		for nodes := 1; nodes <= 2; nodes++ {
			t.Run(fmt.Sprint(name, ", nodes: ", nodes), func(t *testing.T) {
				f := &flood{next: tc.next, priority: tc.priority, pieces: floodPieces / tc.sources}
				simulate(t, f.app(tc.cells), func(_ *testing.T, c *cluster) {
					r := f.start(c, nodes, noCheckpoints, vnode.Range(0, vnode.ID(tc.sources)))
					// The slowest cell must never run out of pieces.
					if took := f.finish(r, tc.sources).Elapsed; took > floodPieces*11*time.Millisecond {
						t.Errorf("the job took %v", took)
					}
				})
			})
		}
	}
}

// Each cell makes all its pieces before it takes any, so all are full at once, and wait for each other.
func TestACycleOfFullCellsGoesOn(t *testing.T) {
	for nodes := 1; nodes <= 3; nodes++ {
		t.Run(fmt.Sprint("nodes: ", nodes), func(t *testing.T) {
			f := &flood{
				pieces: 28 * nodes / min(nodes, 2), priority: func(_ *floodCell, msg cell.Message) int { return msg.Tag },
				next: func(id vnode.ID, tag int) vnode.ID {
					if tag == tagMake {
						return (id + 1) % 3
					}
					return id
				},
			}
			simulate(t, f.app(3), func(_ *testing.T, c *cluster) {
				f.finish(f.start(c, nodes, noCheckpoints, vnode.Range(0, 3)), 3)
			})
		})
	}
}

// Cell 1 takes no piece until cell 2 has heard that cell 0 has made them all.
func TestASenderIsNotSlowedForACellThatCannotDrain(t *testing.T) {
	next := func(id vnode.ID, tag int) vnode.ID {
		if tag == tagOpen {
			return 2
		}
		return 1
	}
	putOff := func(c *floodCell, msg cell.Message) int {
		if msg.Tag == tagPiece && !c.open {
			return cell.Later
		}
		return 0
	}
	for name, tc := range map[string]struct {
		tags   []int // that keep cell 1 busy
		pieces int
		err    error
	}{
		"it has put them off":             {nil, 64, nil},
		"after it has stopped the sender": {[]int{tagNap}, 64, nil},
		"and is busy meanwhile":           {[]int{tagSpin}, 64, nil},
		"beyond the memory":               {nil, floodPieces, cell.ErrMemory},
	} {
		for _, nodes := range []int{1, 3} {
			t.Run(fmt.Sprint(name, ", nodes: ", nodes), func(t *testing.T) {
				f := &flood{next: next, priority: putOff, pieces: tc.pieces}
				app := row(3, 0, func(id vnode.ID) cell.Cell {
					if id == 2 {
						return &counter{handle: func(_ *counter, ctx cell.Context, _ cell.Message) error {
							ctx.Send(1, tagOpen, nil)
							return nil
						}}
					}
					return cell.Auto(&rankedFloodCell{floodCell{app: f}})
				})
				simulate(t, app, func(t *testing.T, c *cluster) {
					r := f.start(c, nodes, noCheckpoints, vnode.Of(0))
					for _, tag := range tc.tags {
						must(t, r.job.Send(t.Context(), 1, tag, nil))
					}
					if tc.err != nil {
						r.fails(tc.err, "unhandled messages")
					} else if took := f.finish(r, 1).Elapsed; (took > time.Second) != slices.Contains(tc.tags, tagSpin) {
						t.Errorf("the job took %v", took)
					}
				})
			})
		}
	}
}

func TestAFloodIsSlowedThroughMovesAndCheckpoints(t *testing.T) {
	f := &flood{next: pipeline(3), pieces: floodPieces}
	simulate(t, f.app(3), func(t *testing.T, c *cluster) {
		last := c.add("node", workers(2), memory(floodMemory))
		r := c.start(cell.Options{CheckpointEvery: 300 * time.Millisecond}, nil).await()
		must(t, r.job.Send(t.Context(), 0, tagMake, nil))
		for i := range 3 {
			next := c.add(fmt.Sprint("node", i), workers(2), memory(floodMemory))
			time.Sleep(400 * time.Millisecond)
			must(t, last.leave())
			last = next
		}
		if used := f.used.Load(); used == floodPieces {
			t.Error("the scenario needs the flood to go on")
		}
		if report := f.finish(r, 1); report.Moves < 9 || report.Checkpoints < 3 || report.Recoveries > 0 {
			t.Errorf("the report is %+v", report)
		}
	})
}

func TestAStoppedPeerHoldsUpOnlyTheCellsThatSendToIt(t *testing.T) {
	const perNode, tagPing = 50, tagSpin + 1
	var (
		mu          sync.Mutex
		on          = map[string][]vnode.ID{}
		trips, made atomic.Int64
	)
	piece := make([]byte, mib)
	handle := func(_ *counter, ctx cell.Context, msg cell.Message) error {
		switch {
		case msg.Tag == tagMake && made.Add(1) < 150:
			cell.Give(ctx, on["stopped"][0], tagPiece, piece)
			ctx.Send(msg.To, tagMake, nil)
		case msg.Tag == tagPing && msg.To == on["a"][0]:
			time.Sleep(time.Millisecond)
			trips.Add(1)
			ctx.Send(on["healthy"][0], tagPing, nil)
		case msg.Tag == tagPing:
			ctx.Send(msg.From, tagPing, nil)
		}
		return nil
	}
	appOn := func(name string) cell.App {
		return row(3*perNode, 0, func(id vnode.ID) cell.Cell {
			mu.Lock()
			defer mu.Unlock()
			on[name] = append(on[name], id)
			return &counter{handle: handle}
		})
	}
	simulate(t, appOn("driver"), func(t *testing.T, c *cluster) {
		a := c.add("a", apps(appOn("a")))
		c.add("healthy", apps(appOn("healthy")))
		c.add("stopped", apps(appOn("stopped")))
		r := c.start(cell.Options{MinNodes: 3, NoBalance: true, CheckpointEvery: cell.Never}, nil).await()
		others := []string{"driver", "a", "healthy"}
		for _, name := range others {
			c.Stall(name, "stopped")
		}
		// Their first messages alone are more than a node lets wait for those that take them.
		senders := on["a"][1:]
		must(t, r.job.Multicast(t.Context(), vnode.Of(senders...), tagMake, nil))
		must(t, r.job.Send(t.Context(), on["a"][0], tagPing, nil))
		time.Sleep(500 * time.Millisecond)
		before := trips.Load()
		time.Sleep(time.Second)
		var s inspect.Snapshot
		a.Inspect(context.Background(), inspect.Query{}, &s)
		if trips := trips.Load() - before; trips < 900 || s.Workers[0].Slowed != len(senders) || made.Load() > int64(len(senders))+10 {
			t.Errorf("%d round trips in a second; %d of %d senders are slowed, and have sent %d MiB", trips, s.Workers[0].Slowed, len(senders), made.Load())
		}
		for _, name := range others {
			c.Heal(name, "stopped")
		}
		clustertest.Eventually(t, "the senders go on", func() bool { return made.Load() >= 150 })
		if report := r.finish(); report.Recoveries > 0 {
			t.Errorf("the report is %+v", report)
		}
	})
}
