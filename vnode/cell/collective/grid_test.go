package collective_test

import (
	"math"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// loop runs a plan's cells in one goroutine. It allocates nothing once it is warm.
type loop struct {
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
	l := &loop{}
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
	for i := 0; i < len(l.queue); i++ {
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

func allReducer(g placement.Grid, group vnode.Set, total *float64) *loop {
	return newLoop(planOf(g, func(ctx cell.Context, msg cell.Message) {
		if msg.Tag == tagGo {
			sum.AllReduce(ctx, group, 1)
		} else {
			*total += sum.Value(msg)
		}
	}))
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
