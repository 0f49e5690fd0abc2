package collective_test

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// loop runs a plan's cells in one goroutine. It allocates nothing once it is warm.
type loop struct {
	context.Context
	cells   []cell.Cell
	queue   []cell.Message
	arena   []byte
	running vnode.ID
	// nodeOf, if set, places the cells, and crossings counts the packets between nodes.
	nodeOf    []int
	crossings int
}

// handler is a cell with no state.
type handler func(cell.Context, cell.Message)

func (h handler) Handle(ctx cell.Context, msg cell.Message) error {
	h(ctx, msg)
	return nil
}
func (handler) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (handler) UnmarshalBinary([]byte) error          { return nil }

func planOf(g placement.Grid, h handler) cell.Plan {
	plan := cell.Plan{Rows: g.Rows, Cols: g.Cols, Scatter: g.Scatter, New: func(vnode.ID) cell.Cell { return h }}
	return collective.Using(plan, sum, collective.Ops{tagReduce: concat, tagAllReduce: concat})
}

func newLoop(plan cell.Plan) *loop {
	l := &loop{Context: context.Background()}
	for id := range vnode.ID(plan.Rows * plan.Cols) {
		l.cells = append(l.cells, plan.New(id))
	}
	return l
}

func (l *loop) copyOf(data []byte) []byte {
	start := len(l.arena)
	l.arena = append(append(l.arena, data...), make([]byte, -len(data)&7)...)
	return l.arena[start:][:len(data):len(data)]
}

func (l *loop) Send(to vnode.ID, tag int, data []byte) {
	l.queue = append(l.queue, cell.Message{From: l.running, To: to, Tag: tag, Data: l.copyOf(data)})
	if l.nodeOf != nil && l.nodeOf[to] != l.nodeOf[l.running] {
		l.crossings++
	}
}

func (l *loop) Multicast(to vnode.Set, tag int, data []byte) {
	data = l.copyOf(data)
	var reached [64]bool
	for id := range to.All() {
		l.queue = append(l.queue, cell.Message{From: l.running, To: id, Tag: tag, Data: data})
		if l.nodeOf != nil && l.nodeOf[id] != l.nodeOf[l.running] && !reached[l.nodeOf[id]] {
			reached[l.nodeOf[id]] = true
			l.crossings++
		}
	}
}

// run gives tagGo to the group, and returns the number of messages that followed.
func (l *loop) run(t testing.TB, group vnode.Set) int {
	l.queue, l.arena = l.queue[:0], l.arena[:0]
	for id := range group.All() {
		l.queue = append(l.queue, cell.Message{From: cell.Driver, To: id, Tag: tagGo})
	}
	for i := 0; i < len(l.queue); i++ { //nolint:intrange // the queue grows
		l.running = l.queue[i].To
		if err := l.cells[l.running].Handle(l, l.queue[i]); err != nil {
			t.Fatal(err)
		}
	}
	return len(l.queue) - int(group.Len())
}

func cellsOf(g placement.Grid) vnode.Set { return vnode.Range(0, vnode.ID(g.Rows*g.Cols)) }

// rectangle returns the cells of some rows and columns of a grid that is 8 wide.
func rectangle(top, bottom, left, right vnode.ID) (s vnode.Set) {
	for row := top; row < bottom; row++ {
		s = s.Union(vnode.Range(8*row+left, 8*row+right))
	}
	return s
}

// The first release gave these bits, and no later one may give others.
func TestSumsKeepTheirBits(t *testing.T) {
	for _, c := range []struct {
		rows, cols int
		group      vnode.Set
		want       uint64
	}{
		{8, 8, vnode.Range(0, 64), 0x3fc59a4d2491ba27},
		{8, 8, rectangle(1, 8, 2, 7), 0x3fea9826625601a3},
		{10, 10, vnode.Range(0, 100), 0x3fc2a42a42a42a40},
		{7, 13, vnode.Range(5, 88), 0xbfd0d7b965bb3098},
		{70, 70, vnode.Range(0, 4900), 0xbfbedeb6947dba06},
	} {
		for _, scatter := range []bool{false, true} {
			for _, values := range []int{1, 200} {
				var got []uint64
				newLoop(planOf(placement.Grid{Rows: c.rows, Cols: c.cols, Scatter: scatter}, func(ctx cell.Context, msg cell.Message) {
					if msg.Tag == tagGo {
						sum.AllReduce(ctx, c.group, slices.Repeat([]float64{float64(1-2*int(msg.To%2)) / float64(3+msg.To%23)}, values)...)
					} else {
						got = append(got, math.Float64bits(sum.Result(msg)[values-1]))
					}
				})).run(t, c.group)
				if !slices.Equal(got, slices.Repeat([]uint64{c.want}, int(c.group.Len()))) {
					t.Errorf("%v, scatter %v, %d values: %d results, %#x, want %#x", c.group, scatter, values, len(got), slices.Compact(got), c.want)
				}
			}
		}
	}
}

// place returns each cell's node, as a job on so many equal nodes starts.
func place(g placement.Grid, nodes int) []int {
	cells := slices.Repeat([]placement.Cell{{Work: 1}}, g.Rows*g.Cols)
	nodeOf := make([]int, len(cells))
	for i, node := range g.Bands(cells, slices.Repeat([]placement.Node{{Speed: 1}}, nodes)) {
		nodeOf[placement.Curve(g.Rows, g.Cols, g.Scatter)[i]] = node
	}
	return nodeOf
}

func allReducer(g placement.Grid, group vnode.Set, total *float64) *loop {
	return newLoop(planOf(g, func(ctx cell.Context, msg cell.Message) {
		if msg.Tag == tagGo {
			sum.AllReduce(ctx, group, 1)
		} else {
			*total += sum.Value(msg)
		}
	}))
}

func TestFewPacketsCrossALink(t *testing.T) {
	// One packet each way for every node but the first makes 2, 4 and 6. Three nodes
	// cut across the halves of the grid.
	for _, c := range []struct {
		group       vnode.Set
		onTwoToFour [3]int
	}{
		{vnode.Range(0, 64), [3]int{2, 12, 6}},
		{rectangle(2, 3, 0, 8), [3]int{2, 5, 2}},
		{rectangle(0, 8, 2, 3), [3]int{0, 2, 2}},
	} {
		for _, scatter := range []bool{false, true} {
			for i, want := range c.onTwoToFour {
				g := placement.Grid{Rows: 8, Cols: 8, Scatter: scatter}
				l := allReducer(g, c.group, new(float64))
				l.nodeOf = place(g, i+2)
				if messages := l.run(t, c.group); l.crossings != want || messages != 2*int(c.group.Len())-1 {
					t.Errorf("%v on %d nodes, scatter %v: %d of %d messages cross, want %d", c.group, i+2, scatter, l.crossings, messages, want)
				}
			}
		}
	}
}

func TestASmallAllReduceAllocatesNothing(t *testing.T) {
	g, total := placement.Grid{Rows: 8, Cols: 8}, 0.0
	all := cellsOf(g)
	l := allReducer(g, all, &total)
	for range 10 {
		l.run(t, all)
	}
	if allocs := testing.AllocsPerRun(9, func() { l.run(t, all) }); allocs != 0 || total != 20*64*64 {
		t.Errorf("%v allocations, and the results add up to %v", allocs, total)
	}
}

// runShuffled is run with the messages of different pairs of cells in a random order. Now
// and then a cell is made anew from its encoding.
func (l *loop) runShuffled(t *testing.T, plan cell.Plan, group vnode.Set, rng *rand.Rand) {
	for id := range group.All() {
		l.queue = append(l.queue, cell.Message{From: cell.Driver, To: id, Tag: tagGo})
	}
	for len(l.queue) > 0 {
		chosen := l.queue[rng.IntN(len(l.queue))]
		i := slices.IndexFunc(l.queue, func(m cell.Message) bool { return m.From == chosen.From && m.To == chosen.To })
		msg := l.queue[i]
		l.queue, l.running = slices.Delete(l.queue, i, i+1), msg.To
		sent := bytes.Clone(msg.Data)
		err := l.cells[msg.To].Handle(l, msg)
		if err == nil && rng.IntN(40) == 0 {
			state, _ := l.cells[msg.To].AppendBinary(nil)
			l.cells[msg.To] = plan.New(msg.To)
			err = l.cells[msg.To].UnmarshalBinary(state)
		}
		if err != nil || !bytes.Equal(sent, msg.Data) {
			t.Fatalf("cell %d: error %v, or it changed its message", msg.To, err)
		}
	}
}

func TestAnyGroupOfAnyGridInAnyOrder(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		g := placement.Grid{Rows: 1 + rng.IntN(5), Cols: 1 + rng.IntN(7), Scatter: seed%2 == 0}
		root := vnode.ID(rng.IntN(g.Rows * g.Cols))
		group := cellsOf(g)
		for range rng.IntN(3) * rng.IntN(5) {
			group = group.Subtract(vnode.Of(vnode.ID(rng.IntN(g.Rows * g.Cols)))).Union(vnode.Of(root))
		}
		books := map[vnode.ID]*notebook{}
		for id := range group.All() {
			books[id] = &notebook{calls: everything(group, root)}
		}
		plan := planOf(g, func(ctx cell.Context, msg cell.Message) { _ = books[msg.To].Handle(ctx, msg) }) // it has no errors
		newLoop(plan).runShuffled(t, plan, group, rng)
		for id, book := range books {
			if got, want := book.sorted(), expected(group, root, id); got != want {
				t.Fatalf("seed %d: cell %d of %v on %+v noted\n%s\nwant\n%s", seed, id, group, g, got, want)
			}
		}
	}
}

// Small and large results take different ways, and a cell's own messages a third.
func TestResultsKeepTheirOrder(t *testing.T) {
	g, lengths := placement.Grid{Rows: 3, Cols: 4}, []int{1, 200, 2, 700, 300, 3, 4, 800}
	all := cellsOf(g)
	for seed := range uint64(30) {
		var got [12][]int
		plan := planOf(g, func(ctx cell.Context, msg cell.Message) {
			if msg.Tag != tagGo {
				if got[msg.To] = append(got[msg.To], len(msg.Data)/8); msg.From != msg.To {
					t.Errorf("cell %d has a message from %d", msg.To, msg.From)
				}
				return
			}
			ctx.Send(msg.To, tagAsk, nil)
			for _, n := range lengths {
				sum.AllReduce(ctx, all, make([]float64, n)...)
			}
		})
		newLoop(plan).runShuffled(t, plan, all, rand.New(rand.NewPCG(seed, 0)))
		for id := range got {
			if !slices.Equal(got[id], append([]int{0}, lengths...)) {
				t.Fatalf("seed %d: cell %d got messages of %v values", seed, id, got[id])
			}
		}
	}
}

func TestFinishedSeriesAreForgotten(t *testing.T) {
	g, firstTag, results := placement.Grid{Rows: 2, Cols: 2}, 100, 0
	all := cellsOf(g)
	l := newLoop(planOf(g, func(ctx cell.Context, msg cell.Message) {
		if msg.Tag != tagGo {
			results++
			return
		}
		for i := range 20 {
			collective.Barrier(ctx, all, firstTag+i)
		}
	}))
	for ; firstTag < 200; firstTag += 20 {
		l.run(t, all)
	}
	for id, c := range l.cells {
		if open := reflect.ValueOf(c).Elem().FieldByName("open").Len(); open > 8 || results != 400 {
			t.Errorf("after %d results, cell %d keeps %d series", results, id, open)
		}
	}
}

// FuzzPacket gives a packet to a cell that waits for one, and has a cell decode a state.
func FuzzPacket(f *testing.F) {
	g := placement.Grid{Rows: 2, Cols: 2}
	plan := planOf(g, func(ctx cell.Context, msg cell.Message) {
		if msg.Tag == tagGo {
			sum.AllReduce(ctx, cellsOf(g), 1)
		}
	})
	l := newLoop(plan)
	l.run(f, vnode.Of(0))
	state, _ := l.cells[0].AppendBinary(nil)
	l.run(f, vnode.Range(1, 4))
	for _, msg := range l.queue {
		f.Add(msg.Data, state)
	}
	f.Fuzz(func(t *testing.T, packet, state []byte) {
		l := newLoop(plan)
		l.run(t, vnode.Of(0))
		for from := range vnode.ID(4) {
			_ = l.cells[0].Handle(l, cell.Message{From: from, Tag: math.MinInt32, Data: packet}) // it must not panic
		}
		if l.cells[1].UnmarshalBinary(state) == nil {
			if _, err := l.cells[1].AppendBinary(nil); err != nil {
				t.Error(err)
			}
		}
	})
}

func BenchmarkAllReduce(b *testing.B) {
	g := placement.Grid{Rows: 8, Cols: 8}
	all := cellsOf(g)
	l := allReducer(g, all, new(float64))
	b.ReportAllocs()
	for b.Loop() {
		l.run(b, all)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(64*b.N), "ns/member")
}
