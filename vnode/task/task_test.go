package task_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/task"
)

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func collect[T any](t *testing.T, results iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for r, err := range results {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

// starts counts how often each task has begun.
type starts struct {
	sync.Mutex
	of map[int]int
}

func (s *starts) echo(took func(int) time.Duration) *task.Func[int, int] {
	s.of = map[int]int{}
	return task.New("echo", func(ctx context.Context, i int) (int, error) {
		s.Lock()
		s.of[i]++
		s.Unlock()
		select {
		case <-time.After(took(i)):
		case <-ctx.Done():
		}
		return i, ctx.Err()
	})
}

func (s *starts) repeats() (count int) {
	s.Lock()
	defer s.Unlock()
	for _, times := range s.of {
		count += times - 1
	}
	return count
}

func each(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

func TestEachResultComesOnceUnderChurn(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			echo := new(starts).echo(func(i int) time.Duration { return time.Duration(i%7) * time.Millisecond })
			celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
				c.Churn(seed)
				got := collect(t, echo.Map(t.Context(), c, upTo(500), task.Options{Unordered: seed%2 == 0}))
				if seed%2 == 0 {
					slices.Sort(got)
				}
				if !slices.Equal(got, slices.Collect(upTo(500))) {
					t.Errorf("got %v", got)
				}
			})
		})
	}
}

func TestACrashCostsOnlyTheRunningTaskAndALeaveNone(t *testing.T) {
	var s starts
	echo := s.echo(each(time.Second))
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		nodes := []*phoenix.Node{c.Join(), c.Join(), c.Join()}
		for i, err := range echo.Map(t.Context(), c, upTo(40), task.Options{}) {
			switch {
			case err != nil:
				t.Fatal(err)
			case i == 5:
				if c.Leave(nodes[0]); s.repeats() != 0 {
					t.Errorf("a leave cost %d tasks", s.repeats())
				}
			case i == 20:
				time.Sleep(time.Second / 2)
				c.Crash(nodes[1])
			}
		}
		if s.repeats() != 1 {
			t.Errorf("%d tasks were started again, want 1", s.repeats())
		}
	})
}

func TestALeaverGivesBackATaskThatDoesNotFitItsTime(t *testing.T) {
	var s starts
	echo := s.echo(each(time.Minute))
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		leaver := c.Join()
		go func() {
			time.Sleep(10 * time.Second)
			c.Join()
			c.Leave(leaver)
		}()
		if got := collect(t, echo.Map(t.Context(), c, upTo(1), task.Options{})); len(got) != 1 || s.repeats() != 1 {
			t.Errorf("got %v with %d repeats", got, s.repeats())
		}
	})
}

func TestTasksDoNotWaitBehindALongOneWhileAJoinerIsIdle(t *testing.T) {
	echo := new(starts).echo(func(i int) time.Duration {
		if i == 2000 {
			return 5 * time.Minute
		}
		return 0
	})
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		var last int
		for i, err := range echo.Map(t.Context(), c, upTo(2010), task.Options{Unordered: true}) {
			if last = i; err != nil {
				t.Fatal(err)
			} else if i == 1999 {
				c.Join()
			}
		}
		if last != 2000 {
			t.Errorf("task %d ended after the long one", last)
		}
	})
}

func TestAFailedTaskDoesNotEndTheOthers(t *testing.T) {
	type point struct{ x, y float64 }
	picky := task.New("picky", func(_ context.Context, p point) (point, error) {
		switch p.x {
		case 1:
			return p, errors.New("no ones")
		case 2:
			panic("no twos")
		}
		return point{p.y, p.x}, nil
	})
	celltest.Run(t, []cell.App{picky.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		var got []string
		for p, err := range picky.Map(t.Context(), c, slices.Values([]point{{0, 5}, {1, 5}, {2, 5}, {3, 5}}), task.Options{}) {
			if failed, ok := errors.AsType[*task.Error](err); ok {
				line, _, _ := strings.Cut(err.Error(), "\n")
				got = append(got, fmt.Sprint(failed.Index, " ", line))
			} else {
				got = append(got, fmt.Sprint(p, err))
			}
		}
		if want := []string{"{5 0} <nil>", "1 task 2: no ones", "2 task 3: panic: no twos", "{5 3} <nil>"}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestEndlessInputsAreReadOnlySoFarAhead(t *testing.T) {
	var read atomic.Int64
	endless := func(yield func(int) bool) {
		for yield(int(read.Add(1))) {
		}
	}
	echo := new(starts).echo(each(0))
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		for range echo.Map(t.Context(), c, endless, task.Options{}) {
			time.Sleep(5 * time.Minute)
			break
		}
		if read.Load() > 80_000 {
			t.Errorf("%d inputs were read for one result", read.Load())
		}
	})
}

func TestAJobThatNoNodeCanRunSaysWhy(t *testing.T) {
	echo := new(starts).echo(each(0))
	other := task.New("other", func(context.Context, int) (int, error) { return 0, nil })
	exits := task.New("exits", func(context.Context, int) (int, error) { runtime.Goexit(); return 0, nil })
	celltest.Run(t, []cell.App{echo.App(), exits.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		for want, results := range map[string]iter.Seq2[int, error]{
			"needs 2 CPUs, and --workers is 1": echo.Map(t.Context(), c, upTo(1), task.Options{CPUs: 2}),
			"runtime.Goexit":                   exits.Map(t.Context(), c, upTo(1), task.Options{}),
			"needs 1.0 EiB":                    echo.Map(t.Context(), c, upTo(1), task.Options{Memory: 1 << 60}),
			`without the app "other"`:          other.Map(t.Context(), c, upTo(1), task.Options{}),
		} {
			var last error
			for _, last = range results {
			}
			if last == nil || !strings.Contains(last.Error(), want) {
				t.Errorf("got %v, want %q", last, want)
			}
		}
	})
}

func TestAResumeYieldsTheSavedResultsAndRunsOnlyTheRest(t *testing.T) {
	var s starts
	echo := s.echo(each(time.Second))
	opts := task.Options{Options: cell.Options{CheckpointDir: t.TempDir()}}
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		c.Join()
		for i := range echo.Map(t.Context(), c, upTo(100), opts) {
			if i == 60 {
				break
			}
		}
		opts.Resume = true
		var last error
		for _, last = range echo.Map(t.Context(), c, slices.Values([]int{0, 1, 7}), opts) {
		}
		if !errors.Is(last, cell.ErrResume) {
			t.Errorf("with other inputs: %v", last)
		}
		if got := collect(t, echo.Map(t.Context(), c, upTo(100), opts)); !slices.Equal(got, slices.Collect(upTo(100))) {
			t.Errorf("got %v", got)
		}
		for i := range 61 {
			if s.of[i] != 1 {
				t.Errorf("task %d was started %d times", i, s.of[i])
			}
		}
	})
}

func TestAnInterruptSavesTheResultsThatHaveArrived(t *testing.T) {
	var s starts
	var end time.Time
	// The second ends just after the first has been saved.
	echo := s.echo(func(i int) time.Duration { return time.Until(end) + time.Duration(i)*5*time.Millisecond })
	opts := task.Options{Options: cell.Options{CheckpointDir: t.TempDir()}}
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		c.Join()
		end = time.Now().Add(10 * time.Second)
		for range echo.Map(t.Context(), c, upTo(2), opts) {
			time.Sleep(15 * time.Millisecond)
			break
		}
		opts.Resume = true
		if got := collect(t, echo.Map(t.Context(), c, upTo(2), opts)); !slices.Equal(got, []int{0, 1}) || s.repeats() != 0 {
			t.Errorf("got %v with %d repeats", got, s.repeats())
		}
	})
}

func TestACancelDoesNotWaitForASlowLoopToCatchUp(t *testing.T) {
	echo := new(starts).echo(each(0))
	celltest.Run(t, []cell.App{echo.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range echo.Map(ctx, c, upTo(100), task.Options{}) {
			time.Sleep(time.Second)
			errs = append(errs, err)
			cancel()
		}
		if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
			t.Errorf("got %v, want one result and then the cancel", errs)
		}
	})
}
