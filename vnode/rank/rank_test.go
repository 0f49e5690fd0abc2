package rank_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/rank"
)

type none struct{}

// run runs main on two nodes, or with a seed above 0 under churn.
func run[R any](t *testing.T, seed uint64, ranks int, main func(*rank.Comm) (R, error)) (results []R, printed string, err error) {
	t.Helper()
	program := rank.New("test", func(c *rank.Comm, _ none) (R, error) { return main(c) })
	var out strings.Builder
	celltest.Run(t, []cell.App{program.App()}, func(t *testing.T, c *celltest.Cluster) {
		if c.Join(); seed > 0 {
			c.Churn(seed)
		} else {
			c.Join()
		}
		results, err = program.Run(t.Context(), c, ranks, none{}, rank.Options{Stdout: &out, Stderr: io.Discard})
	})
	return results, out.String(), err
}

// passes runs ranks that return an error for what they find wrong.
func passes(t *testing.T, seed uint64, ranks int, main func(*rank.Comm) error) {
	t.Helper()
	if _, _, err := run(t, seed, ranks, func(c *rank.Comm) (none, error) { return none{}, main(c) }); err != nil {
		t.Error(err)
	}
}

func same[T comparable](what string, got, want []T) error {
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("%s gave %.80s, want %.80s", what, fmt.Sprint(got), fmt.Sprint(want))
}

// valuesOf returns numbers whose sum depends on its order.
func valuesOf(r, n int) []float64 {
	rng, values := rand.New(rand.NewPCG(uint64(r), 0)), make([]float64, n)
	for i := range values {
		values[i] = math.Ldexp(rng.Float64(), rng.IntN(30))
	}
	return values
}

// treeSum adds the values of the ranks from lo up to hi as a binomial tree does.
func treeSum(lo, hi, n int) []float64 {
	if hi-lo == 1 {
		return valuesOf(lo, n)
	}
	half := 1
	for 2*half < hi-lo {
		half *= 2
	}
	sum := treeSum(lo, lo+half, n)
	rank.Sum(sum, treeSum(lo+half, hi, n))
	return sum
}

func TestReductionsAndBroadcastsOfEverySize(t *testing.T) {
	for _, c := range []struct{ ranks, n int }{{1, 3}, {2, 0}, {2, 40000}, {3, 1}, {5, 50000}, {7, 9}, {13, 20000}, {16, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			sum, root := treeSum(0, c.ranks, c.n), c.ranks*2/3
			passes(t, 0, c.ranks, func(w *rank.Comm) error {
				all, one, cast := valuesOf(w.Rank(), c.n), valuesOf(w.Rank(), c.n), valuesOf(w.Rank(), c.n)
				rank.Allreduce(w, all, rank.Sum)
				rank.Reduce(w, root, one, rank.Sum)
				rank.Bcast(w, root, cast)
				wantOne := valuesOf(w.Rank(), c.n)
				if w.Rank() == root {
					wantOne = sum
				}
				return errors.Join(same("Allreduce", all, sum), same("Reduce", one, wantOne), same("Bcast", cast, valuesOf(root, c.n)))
			})
		})
	}
}

func TestEachOpAndWaitAll(t *testing.T) {
	passes(t, 0, 3, func(c *rank.Comm) error {
		own, got := c.Rank()+2, make([]int, 6)
		for i, op := range []rank.Op[int]{rank.Sum[int], rank.Prod[int], rank.Min[int], rank.Max[int]} {
			got[i] = own
			rank.Allreduce(c, got[i:i+1], op)
		}
		rank.WaitAll(rank.Irecv(c, c.Rank(), 1, got[4:5]), rank.Irecv(c, c.Rank(), 2, got[5:]),
			rank.Isend(c, c.Rank(), 2, []int{-own}), rank.Isend(c, c.Rank(), 1, []int{own}))
		return same("results", got, []int{9, 24, 2, 4, own, -own})
	})
}

// moveData makes each of the other collective calls.
func moveData(c *rank.Comm) error {
	me, size, root := c.Rank(), c.Size(), c.Size()/2
	var counting, toMe, fromMe []int
	var runs, runsToMe, runsFromMe [][]int
	for r := range size {
		counting, toMe, fromMe = append(counting, r), append(toMe, 100*r+me), append(fromMe, 100*me+r)
		runs = append(runs, slices.Repeat([]int{r}, r))
		runsToMe, runsFromMe = append(runsToMe, slices.Repeat([]int{r}, me)), append(runsFromMe, slices.Repeat([]int{me}, r))
	}
	gathered, all, part, prefix := slices.Clone(counting), make([]int, size), []int{-1}, []int{me + 1}
	if me == root {
		clear(gathered)
	}
	rank.Gather(c, root, []int{me}, gathered)
	rank.Allgather(c, []int{me}, all)
	rank.Scatter(c, root, counting, part)
	rank.Alltoall(c, fromMe, fromMe)
	rank.Barrier(c)
	rank.Scan(c, prefix, func(left, right []int) { left[0] = right[0] }) // keeps the last
	total := []int{me + 1}
	rank.Scan(c, total, rank.Sum)
	wantRuns := [][]int(nil)
	if me == root {
		wantRuns = runs
	}
	text := func(parts [][]int) []string { return []string{fmt.Sprint(parts)} }
	return errors.Join(
		same("Gather", gathered, counting), same("Allgather", all, counting), same("Scatter", part, []int{me}), same("Alltoall", fromMe, toMe),
		same("Scan", append(prefix, total...), []int{me + 1, (me + 1) * (me + 2) / 2}),
		same("Gatherv", text(rank.Gatherv(c, root, runs[me])), text(wantRuns)), same("Allgatherv", text(rank.Allgatherv(c, runs[me])), text(runs)),
		same("Scatterv", rank.Scatterv(c, root, runs), runs[me]), same("Alltoallv", text(rank.Alltoallv(c, runsFromMe)), text(runsToMe)),
	)
}

func TestCollectivesOnSplitCommunicatorsUnderChurn(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			passes(t, seed, 7, func(world *rank.Comm) error {
				half := world.Split(world.Rank()%2, -world.Rank())
				if want := (6 - world.Rank()) / 2; half.Rank() != want || half.Size() != 4-world.Rank()%2 {
					return fmt.Errorf("it is %d of %d, want %d", half.Rank(), half.Size(), want)
				}
				var s struct{ round int }
				for ; s.round < 4; s.round++ {
					rank.Safepoint(world, &s)
					err := errors.Join(moveData(world), moveData(half))
					if few := half.Split(half.Rank()-1, 0); few != nil {
						err = errors.Join(err, moveData(few))
					} else if half.Rank() != 0 {
						return errors.New("a colour that is not negative got no communicator")
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

func TestARankThatOnlySendsInCollectivesStaysNearTheOthers(t *testing.T) {
	passes(t, 1, 2, func(c *rank.Comm) error {
		var s struct{ i int }
		for ; s.i < 100; s.i++ {
			rank.Safepoint(c, &s)
			for range 200 * (1 - c.Rank()) * max(0, 1-s.i) { // rank 0 dawdles at first
				if _, done := rank.Iprobe(c, 1, 0); done {
					return errors.New("rank 1 has made all its calls before rank 0 has made one")
				}
			}
			rank.Reduce(c, 0, []int{1}, rank.Sum)
		}
		rank.Send(c, 0, 0, []int{})
		return nil
	})
}

func TestMessagesMatchAsInMPI(t *testing.T) {
	passes(t, 0, 2, func(c *rank.Comm) error {
		if c.Rank() == 0 {
			for i, tag := range []int{1, 2, 1, 3, 1} {
				rank.Isend(c, 1, tag, slices.Repeat([]int32{int32(i)}, i+1)).Wait()
			}
			rank.SendValue(c, 1, 9, map[string]bool{"ok": true})
			return nil
		}
		var bufs [5][5]int32
		first, second := rank.Irecv(c, rank.Any, 1, bufs[0][:]), rank.Irecv(c, 0, rank.Any, bufs[1][:])
		statuses := []rank.Status{rank.Probe(c, 0, rank.Any), rank.Recv(c, 0, 3, bufs[3][:]), rank.Recv(c, rank.Any, 1, bufs[2][:]), second.Wait(), first.Wait()}
		statuses = append(statuses, rank.Sendrecv(c, rank.Nobody, bufs[0][:], 0, bufs[4][:], 1), rank.Recv(c, rank.Nobody, 0, bufs[0][:]))
		value, status := rank.RecvValue[map[string]bool](c, rank.Any, rank.Any)
		_, more := rank.Iprobe(c, rank.Any, rank.Any)
		return errors.Join(
			same("statuses", append(statuses, status), []rank.Status{{0, 1, 3}, {0, 3, 4}, {0, 1, 3}, {0, 2, 2}, {0, 1, 1}, {0, 1, 5}, {rank.Nobody, rank.Any, 0}, {0, 9, 1}}),
			same("data", []int32{bufs[0][0], bufs[1][0], bufs[2][0], bufs[3][0], bufs[4][0]}, []int32{0, 1, 2, 3, 4}),
			same("the rest", []bool{value["ok"], more}, []bool{true, false}))
	})
}

// Rank 0's state depends on the outcome of each wildcard, probe and test, which the audits compare.
func TestAReplayRepeatsWildcardsProbesAndTests(t *testing.T) {
	const workers, each = 4, 15
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			sums, _, err := run(t, seed, workers+1, func(c *rank.Comm) (int, error) {
				var s struct{ got, sum, trace int }
				for ; c.Rank() > 0 && s.got < each*4; s.got++ {
					rank.Safepoint(c, &s)
					rank.Sendrecv(c, 0, []int{s.got}, 0, []int{}, 0)
				}
				for ; c.Rank() == 0 && s.got < each*workers; s.got++ {
					rank.Safepoint(c, &s)
					var a, b [1]int
					take := func(status rank.Status, value *[1]int) {
						s.sum, s.trace = s.sum+value[0], s.trace*31+status.From
						rank.Send(c, status.From, 0, []int{})
					}
					for _, found := rank.Iprobe(c, rank.Any, 0); !found; _, found = rank.Iprobe(c, rank.Any, 0) {
						s.trace++
					}
					take(rank.Recv(c, rank.Probe(c, rank.Any, 0).From, 0, a[:]), &a)
					requests := []*rank.Request{rank.Irecv(c, rank.Any, 0, a[:]), rank.Irecv(c, rank.Any, 0, b[:])}
					for range requests {
						i, status := rank.WaitAny(requests...)
						take(status, []*[1]int{&a, &b}[i])
					}
					last := rank.Irecv(c, rank.Any, 0, a[:])
					for _, done := last.Test(); !done; _, done = last.Test() {
						s.trace += 7
					}
					take(last.Wait(), &a)
				}
				return s.sum, nil
			})
			if want := workers * each * 4 * (each*4 - 1) / 2; err != nil || sums[0] != want {
				t.Errorf("got %v, %v, want %d", sums, err, want)
			}
		})
	}
}

func TestNestedAndLaterLoopsPrintOnceUnderChurn(t *testing.T) {
	inner := func(c *rank.Comm, x int) int {
		s := struct{ i, x int }{x: x}
		for ; s.i < 7; s.i++ {
			rank.Safepoint(c, &s)
			s.x = rank.AllreduceOne(c, s.x+c.Rank(), rank.Sum) % 1009
		}
		return s.x
	}
	main := func(c *rank.Comm) (int, error) {
		s := struct{ round, x int }{x: inner(c, 1)}
		for ; s.round < 5; s.round++ {
			rank.Safepoint(c, &s)
			if s.x = inner(c, s.x+s.round); c.Rank() == 0 {
				c.Printf("%d: %d\n", s.round, s.x)
			}
		}
		return inner(c, s.x), nil
	}
	x, want := 1, ""
	for round := -1; round <= 5; round++ {
		if round >= 0 && round < 5 {
			x += round
		}
		for range 7 {
			x = (4*x + 6) % 1009
		}
		if round >= 0 && round < 5 {
			want += fmt.Sprintf("%d: %d\n", round, x)
		}
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if got, printed, err := run(t, seed, 4, main); err != nil || printed != want || !slices.Equal(got, []int{x, x, x, x}) {
				t.Errorf("got %v and %q, %v; want %d and %q", got, printed, err, x, want)
			}
		})
	}
}

func TestMistakesFailLoudly(t *testing.T) {
	loop := func(c *rank.Comm, step func(i int)) {
		var s struct{ i int }
		for ; s.i < 20; s.i++ {
			rank.Safepoint(c, &s)
			step(s.i)
		}
	}
	other := func(c *rank.Comm) int { return 1 - c.Rank() }
	for want, main := range map[string]func(*rank.Comm){
		"has sent something else": func(c *rank.Comm) {
			forgotten := 0
			loop(c, func(int) { forgotten++; rank.AllreduceOne(c, forgotten, rank.Sum) })
		},
		"has come to another state": func(c *rank.Comm) {
			var s struct{ i, sum int }
			for forgotten := 0; s.i < 20; s.i, forgotten = s.i+1, forgotten+1 {
				rank.Safepoint(c, &s)
				s.sum += forgotten
				rank.Barrier(c)
			}
		},
		"has sent []float32, and this rank receives []float64": func(c *rank.Comm) {
			rank.Send(c, other(c), 0, []float32{1, 2})
			rank.Recv(c, other(c), 0, []float64{0})
		},
		"has sent a value of another type than float64": func(c *rank.Comm) {
			rank.SendValue(c, other(c), 0, 1)
			rank.RecvValue[float64](c, other(c), 0)
		},
		"has 2 elements, and the buffer only 1": func(c *rank.Comm) { rank.Sendrecv(c, other(c), []int{1, 2}, other(c), []int{0}, 0) },
		"has called": func(c *rank.Comm) {
			if c.Rank() == 0 {
				rank.Barrier(c)
			} else {
				rank.AllreduceOne(c, 1, rank.Sum)
			}
		},
		"another length":                func(c *rank.Comm) { rank.Allreduce(c, make([]int, 1+c.Rank()), rank.Sum) },
		"without its part in the Bcast": func(c *rank.Comm) { rank.Bcast(c, c.Rank(), []int{1}) },
		"there is no rank 2":            func(c *rank.Comm) { rank.Send(c, 2, 0, []int{1}) },
		"Wait for it first":             func(c *rank.Comm) { loop(c, func(int) { rank.Irecv(c, 0, 0, []int{0}) }) },
		"Put of 2 elements at offset 1 is out of bounds: the window of rank 1 has 2": func(c *rank.Comm) {
			rank.Expose(c, new(make([]int, 3-c.Rank())), nil).Put(other(c), 1, []int{1, 2})
		},
		"Get of 1 elements at offset -1":             func(c *rank.Comm) { rank.Expose(c, &[]int{0}, nil).Get(0, -1, []int{0}) },
		"needs a window with an Op":                  func(c *rank.Comm) { rank.Expose(c, &[]int{0}, nil).Accumulate(0, 0, []int{0}) },
		"without a Wait or Fence for the Put":        func(c *rank.Comm) { rank.Expose(c, &[]int{0}, nil).Put(0, 0, []int{0}) },
		"rank 1 in a window's Wait, waiting for any": func(c *rank.Comm) { rank.Expose(c, &[]int{0}, nil).Wait(1) },
		"call Fence first": func(c *rank.Comm) {
			w := rank.Expose(c, &[]int{0}, nil)
			loop(c, func(int) { w.Get(0, 0, []int{0}) })
		},
		"has 0 elements, and had 1 when it was exposed": func(c *rank.Comm) {
			data := []int{0}
			w := rank.Expose(c, &data, nil)
			w.Put(0, 0, data)
			data = nil
			w.Fence()
		},
		"was made in an earlier turn of the loop": func(c *rank.Comm) {
			var part *rank.Comm
			loop(c, func(i int) {
				if i == 0 {
					part = c.Split(0, 0)
				} else if i == 19 && part != nil { // a replay has none
					rank.Barrier(part)
				}
			})
		},
		"panic: oops":                          func(*rank.Comm) { panic("oops") },
		"cannot travel":                        func(c *rank.Comm) { rank.Safepoint(c, &struct{ f func() }{}) },
		"rank 1 in Recv from 0, rank_test.go:": func(c *rank.Comm) { rank.Recv(c, other(c), 0, []int{0}) },
		"declare the state outside the loop": func(c *rank.Comm) {
			for i := range 100 {
				rank.Safepoint(c, &struct{ i int }{i})
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			_, _, err := run(t, 0, 2, func(c *rank.Comm) (none, error) { main(c); return none{}, nil })
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, rank.ErrDeadlock) != strings.HasPrefix(want, "rank 1 in") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAForgottenTotalFailsTheJobAtItsEnd(t *testing.T) {
	for want, use := range map[string]func(c *rank.Comm, total int) int{
		"has returned another result": func(_ *rank.Comm, total int) int { return total },
		"has sent something else":     func(c *rank.Comm, total int) int { rank.AllreduceOne(c, total, rank.Sum); return 0 },
		"has made another call": func(c *rank.Comm, total int) int {
			if total < 20 {
				rank.Barrier(c)
			}
			return 0
		},
	} {
		_, _, err := run(t, 0, 4, func(c *rank.Comm) (int, error) {
			var s struct{ step int }
			total := 0
			for ; s.step < 20; s.step++ {
				rank.Safepoint(c, &s)
				total++
				rank.Barrier(c)
			}
			return use(c, total), nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAResultMayBeAPartOfScratchSpace(t *testing.T) {
	got, _, err := run(t, 0, 2, func(c *rank.Comm) (scratch []int, _ error) {
		var s struct{ step int }
		for ; s.step < 20; s.step++ {
			rank.Safepoint(c, &s)
			scratch = append(scratch[:0], slices.Repeat([]int{s.step}, 20-s.step)...)
		}
		return scratch, nil
	})
	if err != nil || !slices.Equal(got[1], []int{19}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAGridFindsItsNeighbours(t *testing.T) {
	for ranks, want := range map[int][]int{
		1: {1, 1}, 5: {5}, 7: {7, 1, 1}, 24: {4, 3, 2}, 72: {9, 8}, 125: {5, 5, 5}, 180: {15, 12}, 1 << 20: slices.Repeat([]int{2}, 20),
	} {
		if got := rank.Dims(ranks, len(want)); !slices.Equal(got, want) {
			t.Errorf("Dims gave %v, want %v", got, want)
		}
	}
	got, _, err := run(t, 0, 6, func(c *rank.Comm) (n [4]int, _ error) {
		n[0], n[1] = c.Grid(false, 2, 3).Shift(0, 1)
		n[2], n[3] = c.Grid(true, 2, 3).Shift(1, 1)
		return n, nil
	})
	if err != nil || got[0] != [4]int{rank.Nobody, 3, 2, 1} || got[5] != [4]int{2, rank.Nobody, 4, 3} {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAProgramWithoutASafepointMovesAndSaysWhatItGivesUp(t *testing.T) {
	count := rank.New("count", func(c *rank.Comm, rounds int) (sum int, _ error) {
		for range rounds {
			sum += rank.AllreduceOne(c, 1, rank.Sum)
		}
		return sum, nil
	})
	celltest.Run(t, []cell.App{count.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Churn(1)
		var notes strings.Builder
		got, err := count.Run(t.Context(), c, 3, 50, rank.Options{Stderr: &notes})
		if err != nil || !slices.Equal(got, []int{150, 150, 150}) || !strings.Contains(notes.String(), "keeps every message") {
			t.Errorf("got %v, %v, and the note %q", got, err, &notes)
		}
	})
}

func TestALoopWithNoSafepointAroundItSaysWhatItKeeps(t *testing.T) {
	solves := rank.New("solves", func(c *rank.Comm, _ none) (none, error) {
		for range 100 {
			var s struct{ i int }
			for ; s.i < 2; s.i++ {
				rank.Safepoint(c, &s)
			}
		}
		return none{}, nil
	})
	celltest.Run(t, []cell.App{solves.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		var notes strings.Builder
		_, err := solves.Run(t.Context(), c, 1, none{}, rank.Options{Stderr: &notes})
		if err != nil || !strings.Contains(notes.String(), "has begun the loop at rank_test.go:") {
			t.Errorf("got %v, and the note %q", err, &notes)
		}
	})
}
