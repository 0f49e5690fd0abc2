package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

const (
	tagGo = iota
	tagAsk
	tagBroadcast
	tagBarrier
	tagReduce
	tagAllReduce
	tagSum
	tagGather
	tagAllToAll
)

var sum = collective.SumOf[float64](tagSum)

// notebook makes its calls on tagGo, and notes the results.
type notebook struct {
	calls func(ctx cell.Context, id vnode.ID)
	lines []string
}

func (n *notebook) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagGo:
		n.calls(ctx, msg.To)
	case tagAsk:
		ctx.Send(cell.Driver, 0, []byte(n.sorted()))
	case tagGather, tagAllToAll:
		n.lines = append(n.lines, line(msg.Tag, bytes.Join(collective.Parts(msg.Data), []byte("|"))))
	default:
		n.lines = append(n.lines, line(msg.Tag, msg.Data))
	}
	return nil
}

// sorted returns the notes by tag, and otherwise in their order.
func (n *notebook) sorted() string {
	slices.SortStableFunc(n.lines, func(a, b string) int { return int(a[0]) - int(b[0]) })
	return strings.Join(n.lines, "")
}

func line(tag int, data []byte) string { return fmt.Sprintf("%d %q\n", tag, data) }

func (n *notebook) AppendBinary(b []byte) ([]byte, error) {
	return append(b, strings.Join(n.lines, "")...), nil
}

func (n *notebook) UnmarshalBinary(b []byte) error {
	n.lines = slices.Collect(strings.Lines(string(b)))
	return nil
}

func concat(left, right []byte) ([]byte, error) { return slices.Concat(left, right), nil }

func app(cells int, calls func(cell.Context, vnode.ID)) cell.App {
	return cell.App{Name: "notebooks", Plan: func([]byte) (cell.Plan, error) {
		plan := cell.Plan{Rows: 1, Cols: cells, New: func(vnode.ID) cell.Cell { return &notebook{calls: calls} }}
		return collective.Using(plan, sum, collective.Ops{tagReduce: concat, tagAllReduce: concat}), nil
	}}
}

// run has the cells of each wave make their calls, with quiet in between, and returns
// their notes.
func run(t *testing.T, c cell.Cluster, a cell.App, all vnode.Set, waves ...vnode.Set) (map[vnode.ID]string, cell.Report, error) {
	notes := map[vnode.ID]string{}
	report, err := c.Run(t.Context(), cell.Spec{App: a, Drive: func(ctx context.Context, job cell.Job) error {
		for _, wave := range waves {
			if err := job.Multicast(ctx, wave, tagGo, nil); err != nil {
				return err
			}
			if err := job.Quiet(ctx); err != nil {
				return err
			}
		}
		err := job.Multicast(ctx, all, tagAsk, nil)
		for err == nil && uint64(len(notes)) < all.Len() {
			var msg cell.Message
			msg, err = job.Recv(ctx)
			notes[msg.From] = string(msg.Data)
		}
		return err
	}})
	return notes, report, err
}

const rounds = 3

func word(id vnode.ID, round int) []byte { return fmt.Appendf(nil, "%d.%d,", id, round) }

// part is empty, small or large, by turns.
func part(from, to vnode.ID, round int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%d>%d", from, to), [...]int{0, 1, 1, 400}[(int(from+2*to)+round)%4])
}

// term makes a sum depend on its order.
func term(id vnode.ID) float64 { return math.Pow(-7.3, float64(id%19)) / 3 }

// treeSum adds in the documented order.
func treeSum(ids []vnode.ID) float64 {
	if len(ids) == 1 {
		return term(ids[0])
	}
	half := 1
	for 2*half < len(ids) {
		half *= 2
	}
	return treeSum(ids[:half]) + treeSum(ids[half:])
}

// everything has several rounds of each collective under way at once.
func everything(group vnode.Set, root vnode.ID) func(cell.Context, vnode.ID) {
	return func(ctx cell.Context, id vnode.ID) {
		for round := range rounds {
			data := word(id, round)
			if id == root {
				collective.Broadcast(ctx, group, tagBroadcast, data)
			}
			collective.Barrier(ctx, group, tagBarrier)
			collective.Reduce(ctx, group, root, tagReduce, data)
			collective.AllReduce(ctx, group, tagAllReduce, data)
			sum.AllReduce(ctx, group, term(id), float64(round))
			collective.Gather(ctx, group, root, tagGather, data)
			var parts [][]byte
			for to := range group.All() {
				parts = append(parts, part(id, to, round))
			}
			collective.AllToAll(ctx, group, tagAllToAll, parts)
			for _, buf := range append(parts, data) {
				clear(buf) // the calls have made their copies
			}
		}
	}
}

func expected(group vnode.Set, root, id vnode.ID) string {
	ids := slices.Collect(group.All())
	var byTag [tagAllToAll + 1]string
	for round := range rounds {
		var words, parts [][]byte
		for _, from := range ids {
			words, parts = append(words, word(from, round)), append(parts, part(from, id, round))
		}
		for tag, data := range map[int][]byte{
			tagBroadcast: word(root, round), tagBarrier: nil,
			tagReduce: slices.Concat(words...), tagAllReduce: slices.Concat(words...),
			tagSum:    cell.Pack(treeSum(ids), float64(round*len(ids))),
			tagGather: bytes.Join(words, []byte("|")), tagAllToAll: bytes.Join(parts, []byte("|")),
		} {
			if id == root || tag != tagReduce && tag != tagGather {
				byTag[tag] += line(tag, data)
			}
		}
	}
	return strings.Join(byTag[:], "")
}

func TestAllUnderChurn(t *testing.T) {
	groups := []vnode.Set{vnode.Of(3), vnode.Of(0, 5), vnode.Range(0, 8), vnode.Range(1, 6).Union(vnode.Range(9, 17)), vnode.Range(0, 23)}
	moves, recoveries := 0, 0
	for seed, group := range groups {
		root := slices.Collect(group.All())[group.Len()*2/3]
		a := app(23, everything(group, root))
		celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(uint64(seed))
			notes, report, err := run(t, c, a, group, group)
			if err != nil {
				t.Fatal(err)
			}
			for id, got := range notes {
				if want := expected(group, root, id); got != want {
					t.Fatalf("cell %d of %v noted\n%s\nwant\n%s", id, group, got, want)
				}
			}
			moves, recoveries = moves+report.Moves, recoveries+report.Recoveries
		})
	}
	if moves == 0 || recoveries == 0 {
		t.Errorf("the jobs met %d moves and %d recoveries", moves, recoveries)
	}
}

func TestBarrierWaitsForTheLast(t *testing.T) {
	all := vnode.Range(0, 7)
	a := app(7, func(ctx cell.Context, _ vnode.ID) { collective.Barrier(ctx, all, tagBarrier) })
	celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		for late := range all.All() {
			// All others call twice.
			others := all.Subtract(vnode.Of(late))
			notes, _, err := run(t, c, a, all, others, all)
			for id := range all.All() {
				if err != nil || notes[id] != line(tagBarrier, nil) {
					t.Fatalf("with cell %d late, cell %d noted %q: %v", late, id, notes[id], err)
				}
			}
		}
	})
}

// spy counts whom each cell hears from.
type spy struct {
	cell.Cell
	hear func(cell.Message)
}

func (s spy) Handle(ctx cell.Context, msg cell.Message) error {
	s.hear(msg)
	return s.Cell.Handle(ctx, msg)
}

func TestNoCellIsAMaster(t *testing.T) {
	all := vnode.Range(0, 64)
	inner := app(64, func(ctx cell.Context, id vnode.ID) {
		sum.AllReduce(ctx, all, 1)
		collective.Gather(ctx, all, 0, tagGather, word(id, 0))
		collective.AllToAll(ctx, all, tagAllToAll, make([][]byte, 64))
	})
	var mu sync.Mutex
	senders := map[vnode.ID]vnode.Set{}
	a := cell.App{Name: "spied", Plan: func([]byte) (cell.Plan, error) {
		plan, err := inner.Plan(nil)
		create := plan.New
		plan.New = func(id vnode.ID) cell.Cell {
			return spy{create(id), func(msg cell.Message) {
				mu.Lock()
				defer mu.Unlock()
				senders[id] = senders[id].Union(vnode.Of(msg.From)).Subtract(vnode.Of(id, cell.Driver))
			}}
		}
		return plan, err
	}}
	celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		if _, _, err := run(t, c, a, all, all); err != nil {
			t.Fatal(err)
		}
	})
	for id := range all.All() {
		if n := senders[id].Len(); n < 6 || n > 12 {
			t.Errorf("cell %d heard from %v", id, senders[id])
		}
	}
}

// choosy takes its results only after the driver's question.
type choosy struct {
	asked   bool
	results int
}

func (c *choosy) Priority(msg cell.Message) int {
	if msg.Tag == tagSum && !c.asked {
		return cell.Later
	}
	return 0
}

func (c *choosy) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagGo:
		sum.AllReduce(ctx, vnode.Range(0, 4), 1)
		collective.Barrier(ctx, vnode.Range(0, 4), tagBarrier)
	case tagAsk:
		c.asked = true
	default:
		if c.results++; c.results == 2 {
			ctx.Send(cell.Driver, 0, fmt.Append(nil, c.asked))
		}
	}
	return nil
}

func TestAPrioritizerCanPutItsResultsOff(t *testing.T) {
	a := cell.App{Name: "choosy", Plan: func([]byte) (cell.Plan, error) {
		return collective.Using(cell.Plan{Rows: 2, Cols: 2, New: func(vnode.ID) cell.Cell { return cell.Auto(&choosy{}) }}, sum), nil
	}}
	celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		_, err := c.Run(t.Context(), cell.Spec{App: a, Drive: func(ctx context.Context, job cell.Job) error {
			err := job.Multicast(ctx, vnode.Range(0, 4), tagGo, nil)
			time.Sleep(time.Minute) // of simulated time
			err = errors.Join(err, job.Multicast(ctx, vnode.Range(0, 4), tagAsk, nil))
			for i := 0; i < 4 && err == nil; i++ {
				var msg cell.Message
				if msg, err = job.Recv(ctx); string(msg.Data) != "true" {
					t.Errorf("cell %d had its results before it was asked", msg.From)
				}
			}
			return err
		}})
		if err != nil {
			t.Error(err)
		}
	})
}

// counted counts the runtime's questions to a Prioritizer.
type counted struct {
	cell.Cell
	questions *atomic.Int64
}

func (c counted) Priority(msg cell.Message) int {
	c.questions.Add(1)
	return c.Cell.(cell.Prioritizer).Priority(msg)
}

func TestManySendersToOneCellCostNoQuestionEach(t *testing.T) {
	const senders = 500
	var questions, handled atomic.Int64
	a := cell.App{Name: "funnel", Plan: func([]byte) (cell.Plan, error) {
		plan := planOf(placement.Grid{Rows: 1, Cols: senders}, func(ctx cell.Context, msg cell.Message) {
			if msg.Tag == tagGo {
				ctx.Send(0, tagAsk, nil)
			} else {
				handled.Add(1)
			}
		})
		create := plan.New
		plan.New = func(id vnode.ID) cell.Cell {
			c := create(id)
			if _, chooses := c.(cell.Prioritizer); chooses {
				return counted{c, &questions}
			}
			return c
		}
		return plan, nil
	}}
	celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		_, err := c.Run(t.Context(), cell.Spec{App: a, Options: cell.Options{CheckpointEvery: cell.Never}, Drive: func(ctx context.Context, job cell.Job) error {
			return errors.Join(job.Multicast(ctx, vnode.Range(0, senders), tagGo, nil), job.Quiet(ctx))
		}})
		if err != nil || handled.Load() != senders || questions.Load() > 4*senders {
			t.Errorf("%d messages took %d calls of Priority: %v", handled.Load(), questions.Load(), err)
		}
	})
}

func TestMistakesFailTheJob(t *testing.T) {
	pair := vnode.Range(0, 2)
	for want, calls := range map[string]func(cell.Context, vnode.ID){
		"is not in the group":                        func(ctx cell.Context, _ vnode.ID) { collective.Barrier(ctx, vnode.Of(1), tagBarrier) },
		"the root 7 is not":                          func(ctx cell.Context, _ vnode.ID) { collective.Gather(ctx, pair, 7, tagGather, nil) },
		"given no Op":                                func(ctx cell.Context, _ vnode.ID) { collective.AllReduce(ctx, pair, tagGather, nil) },
		"0 parts for a group":                        func(ctx cell.Context, _ vnode.ID) { collective.AllToAll(ctx, pair, tagAllToAll, nil) },
		"1 gave the root 1":                          func(ctx cell.Context, id vnode.ID) { collective.Gather(ctx, pair, id, tagGather, nil) },
		"not for the app's":                          func(ctx cell.Context, id vnode.ID) { ctx.Send(id, math.MinInt32, nil) },
		"many values in its place":                   func(ctx cell.Context, id vnode.ID) { sum.AllReduce(ctx, pair, make([]float64, 5000*id)...) },
		"Value is for one":                           func(cell.Context, vnode.ID) { sum.Value(cell.Message{Tag: tagSum}) },
		"gave 0 values":                              func(ctx cell.Context, id vnode.ID) { sum.AllReduce(ctx, pair, make([]float64, id)...) },
		"AllReduce with tag 6: the plan has another": func(ctx cell.Context, _ vnode.ID) { collective.SumOf[float32](tagSum).AllReduce(ctx, pair, 1, 2) },
		" Reduce with tag 6: the plan has another":   func(ctx cell.Context, _ vnode.ID) { collective.Reduce(ctx, pair, 0, tagSum, cell.Pack[float32](1, 2)) },
		"tag 4: the plan has another":                func(ctx cell.Context, _ vnode.ID) { collective.SumOf[float64](tagReduce).Reduce(ctx, pair, 0, 1) },
		"is not the result of":                       func(cell.Context, vnode.ID) { sum.Result(cell.Message{Tag: tagGather}) },
		"two reductions have":                        func(cell.Context, vnode.ID) { collective.Using(cell.Plan{}, sum, collective.Ops{tagSum: concat}) },
		"1 called Barrier": func(ctx cell.Context, id vnode.ID) {
			if id == 0 {
				sum.AllReduce(ctx, pair)
			} else {
				collective.Barrier(ctx, pair, tagSum)
			}
		},
	} {
		a := app(2, calls)
		celltest.Run(t, []cell.App{a}, func(t *testing.T, c *celltest.Cluster) {
			c.Join()
			if _, _, err := run(t, c, a, pair, pair); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAPlanWithoutWithIsToldSo(t *testing.T) {
	one := vnode.Of(0)
	for _, calls := range []func(cell.Context, vnode.ID){
		func(ctx cell.Context, _ vnode.ID) { collective.Broadcast(ctx, one, tagBroadcast, nil) },
		func(ctx cell.Context, _ vnode.ID) { collective.Barrier(ctx, one, tagBarrier) },
	} {
		bare := cell.App{Name: "bare", Plan: func([]byte) (cell.Plan, error) {
			return cell.Plan{Rows: 1, Cols: 1, New: func(vnode.ID) cell.Cell { return &notebook{calls: calls} }}, nil
		}}
		celltest.Run(t, []cell.App{bare}, func(t *testing.T, c *celltest.Cluster) {
			c.Join()
			if _, _, err := run(t, c, bare, one, one); err == nil || !strings.Contains(err.Error(), "collective.Using") {
				t.Errorf("got %v", err)
			}
		})
	}
}
