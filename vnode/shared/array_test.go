package shared

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

var twelvePages = Options{Len: 47, PageLen: 4}

func ramp(n int) (values []int64) {
	for i := range int64(n) {
		values = append(values, i+1)
	}
	return values
}

func (c *cluster) hasRamp(a *Array[int64]) {
	c.t.Helper()
	got := make([]int64, a.Len())
	if c.ok(a.Read(c.ctx, 0, got)); !slices.Equal(got, ramp(a.Len())) {
		c.t.Fatalf("the array begins with %v", got[:min(len(got), 50)])
	}
}

func (c *cluster) says(err error, text string) {
	c.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		c.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestAPageAtHandCostsNoMessage(t *testing.T) {
	simulate(t, 2, func(t *testing.T, c *cluster) {
		arrays := c.open(twelvePages, 0, 1)
		a, pages := arrays[0], homeOf(arrays[1])
		round := func(want uint64) {
			t.Helper()
			before := faults(a)
			for range 10 {
				c.set(a, pages[0], 7)
				c.reads(a, pages[0], 7)
				for _, i := range pages[1:] {
					c.reads(a, i, 0)
				}
			}
			if got := faults(a) - before; got != want {
				t.Errorf("%d page faults, want %d", got, want)
			}
		}
		round(6)
		round(0)
		time.Sleep(leaseTime)
		round(1) // renews the lease for all
	})
}

func TestPagesAreSpreadAndCopiesBounded(t *testing.T) {
	simulate(t, 3, func(t *testing.T, c *cluster) {
		opts := Options{Len: 47, PageLen: 4, CacheBytes: 2 * (32 + frameBytes)}
		a := c.open(opts, 0)[0]
		c.ok(a.Write(c.ctx, 0, ramp(47)))
		arrays := append(c.open(opts, 1, 2), a)
		for _, a := range arrays {
			c.hasRamp(a)
			c.settle()
			a.p.update(func() {
				a.p.atHome(func(time.Time) {
					if stored, copies := len(a.p.home.pages), len(a.p.cache.frames); stored != 4 || copies != 2 {
						t.Errorf("a process stores %d pages and has %d copies, want 4 and 2", stored, copies)
					}
				})
			})
		}
		c.ok(c.leave(0), arrays[0].Leave(c.ctx))
		c.hasRamp(arrays[1])
		if _, err := c.get(a, 0); !errors.Is(err, vnode.ErrClosed) {
			t.Errorf("after its leave, a process got %v", err)
		}
	})
}

// Each cache has more to write back than the space lets a process send to IDs that nobody holds.
func TestTheArrayOutlivesItsLastProcesses(t *testing.T) {
	simulate(t, 3, func(t *testing.T, c *cluster) {
		opts := Options{Len: 20 << 17, PageLen: 1 << 15}
		values := ramp(opts.Len)
		arrays := c.open(opts, 0, 1)
		var closing sync.WaitGroup
		for i, a := range arrays {
			c.ok(a.Write(c.ctx, i*opts.Len/2, values[i*opts.Len/2:][:opts.Len/2]))
		}
		for _, a := range arrays {
			closing.Go(func() {
				if err := a.Leave(c.ctx); err != nil {
					t.Error(err)
				}
			})
		}
		closing.Wait()
		c.hasRamp(c.open(opts, 2)[0])
	})
}

func TestAnArrayWithNoProcessRefusesAnotherLayout(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, c *cluster) {
		a := c.open(twelvePages, 0)[0]
		c.ok(a.Write(c.ctx, 0, ramp(47)), a.Leave(c.ctx))
		const kept = "IDs [0,12) as 47 × int64 in pages of 4"
		for node := range 2 { // one of them keeps the pages
			_, err := Open[float64](c.ctx, c.space(node), twelvePages)
			c.says(err, kept)
			for _, opts := range []Options{{Len: 47, PageLen: 8}, {Len: 20, PageLen: 4}, {Len: 80, PageLen: 4}} {
				_, err := Open[int64](c.ctx, c.space(node), opts)
				c.says(err, kept)
			}
		}
		c.hasRamp(c.open(twelvePages, 1)[0])
	})
}

// Nobody stays to take the crashed home's pages, and the leave waits for an access to one.
func TestALeaverOutlivesTheCrashOfTheLastOtherHome(t *testing.T) {
	for name, opts := range map[string]Options{"with pages": twelvePages, "with none": {Len: 4, PageLen: 4}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(t *testing.T, c *cluster) {
				arrays := c.open(opts, 0, 1)
				a, i, closed := arrays[1], homeOf(arrays[0])[0], make(chan error, 1)
				err := a.Stay(func() error {
					go func() { closed <- a.Leave(c.ctx) }()
					c.settle()
					c.crash(0)
					_, err := c.get(a, i)
					return err
				})
				if !errors.Is(err, ErrLost) {
					t.Errorf("got %v", err)
				}
				c.ok(<-closed)
			})
		})
	}
}

// Otherwise a page could move on ahead of its release, and its next home would give the owner up.
func TestAnOwnerLeavesOnlyOnceItsHomeHasThePage(t *testing.T) {
	simulate(t, 3, func(t *testing.T, c *cluster) {
		arrays := c.open(twelvePages, 0, 1, 2)
		slow, owner, reader, i := arrays[0].p, arrays[1], arrays[2], homeOf(arrays[0])[0]
		c.set(owner, i, 7)
		left := make(chan error, 1)
		slow.atHome(func(time.Time) {
			slow.home.send = func(to vnode.ID, m message) {
				if slow.send(to, m); m.kind != kindRecall {
					return
				}
				slow.homeMu.Unlock()
				defer slow.homeMu.Lock()
				go func() { left <- owner.Leave(c.ctx) }()
				if time.Sleep(2 * leaseTime); len(left) > 0 {
					t.Error("the owner has left while the home received nothing")
				}
			}
		})
		c.reads(reader, i, 7)
		c.ok(<-left)
	})
}

func TestALeaveWaitsForStay(t *testing.T) {
	simulate(t, 2, func(t *testing.T, c *cluster) {
		arrays := c.open(twelvePages, 0, 1)
		a, left := arrays[0], make(chan error, 1)
		c.ok(a.Stay(func() error {
			go func() { left <- c.leave(0) }()
			c.settle()
			if err := a.Stay(func() error { return nil }); !errors.Is(err, vnode.ErrClosed) {
				t.Errorf("a new Stay got %v", err)
			}
			return a.Write(c.ctx, 0, ramp(47))
		}), <-left)
		c.hasRamp(arrays[1])
	})
}

func TestACrashLosesOnlyWhatItMust(t *testing.T) {
	simulate(t, 4, func(t *testing.T, c *cluster) {
		arrays := c.open(twelvePages, 0, 1, 2)
		a, b, doomed := arrays[0], arrays[1], arrays[2]
		safe, unsafe := homeOf(a), homeOf(doomed)
		c.ok(a.Write(c.ctx, 0, ramp(47)))
		c.hasRamp(doomed)
		c.set(doomed, safe[0], -1) // its home has older values
		c.set(b, unsafe[0], -2)
		c.crash(2)

		check := func(a *Array[int64]) {
			for _, i := range []int{safe[0], unsafe[1]} {
				_, err := c.get(a, i)
				if c.says(err, fmt.Sprintf("read page %d, elements %d to ", i/4, i)); !errors.Is(err, ErrLost) {
					t.Errorf("got %v", err)
				}
				c.says(a.Write(c.ctx, i, make([]int64, 3)), ErrLost.Error())
			}
			c.reads(a, unsafe[0], -2)
			c.set(a, safe[1], 5) // had a reader that crashed
		}
		check(a)
		c.reads(b, safe[1], 5)
		late := c.open(twelvePages, 3)[0]
		c.ok(a.Leave(c.ctx), b.Leave(c.ctx))
		check(late)
	})
}

func TestAReaderThatIsCutOffStopsBeforeItIsDeclaredFailed(t *testing.T) {
	for _, how := range []string{"cut", "stall"} {
		t.Run(how, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, c *cluster) {
				arrays := c.open(twelvePages, 0, 1, 2)
				writer, reader, i := arrays[0], arrays[2], homeOf(arrays[1])[0]
				c.set(writer, i, 1)
				c.reads(reader, i, 1)
				part := map[string]func(a, b string){"cut": c.Cut, "stall": c.Stall}[how]
				part("2", "0")
				part("2", "1")
				c.reads(reader, i, 1)
				written := make(chan error, 1)
				go func() { written <- writer.Write(c.ctx, i, []int64{2}) }()
				var err error
				for err == nil {
					time.Sleep(10 * time.Millisecond)
					failed := len(writer.p.space.Processes()) < 3
					if _, err = c.get(reader, i); err == nil && (failed || len(written) > 0) {
						t.Fatal("the reader still uses its copy")
					}
				}
				if !errors.Is(err, ErrLost) {
					t.Errorf("the reader got %v", err)
				}
				c.ok(<-written)
				c.reads(arrays[1], i, 2)

				c.Heal("2", "0")
				c.Heal("2", "1")
				<-reader.p.stopped
				if _, err := c.get(reader, i); !errors.Is(err, vnode.ErrEvicted) {
					t.Errorf("after the partition, the reader got %v", err)
				}
				c.reads(c.open(twelvePages, 2)[0], i, 2)
			})
		})
	}
}

func TestAnAccessThatGivesUpHasNoEffect(t *testing.T) {
	simulate(t, 2, func(t *testing.T, c *cluster) {
		arrays := c.open(twelvePages, 0, 1)
		i := homeOf(arrays[1])[0]
		c.Stall("0", "1")
		ctx, cancel := context.WithTimeout(c.ctx, time.Second)
		defer cancel()
		if err := arrays[0].Write(ctx, i, []int64{1}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		c.Heal("0", "1")
		c.settle()
		c.reads(arrays[1], i, 0)
	})
}

func TestAccessesThatGiveUpKeepTheCacheBounded(t *testing.T) {
	simulate(t, 2, func(t *testing.T, c *cluster) {
		arrays := c.open(Options{Len: 47, PageLen: 4, CacheBytes: 2 * (32 + frameBytes)}, 0, 1)
		a, pages := arrays[0], homeOf(arrays[1])
		c.Stall("0", "1")
		for _, i := range pages {
			ctx, cancel := context.WithTimeout(c.ctx, time.Millisecond)
			c.says(a.Write(ctx, i, []int64{1}), context.DeadlineExceeded.Error())
			cancel()
		}
		c.Heal("0", "1")
		c.settle()
		a.p.update(func() {
			if copies := len(a.p.cache.frames); copies != 2 {
				t.Errorf("the cache has %d pages, and room for 2", copies)
			}
		})
		for _, i := range pages {
			c.reads(arrays[1], i, 0)
		}
	})
}

func TestMistakes(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, c *cluster) {
		a := c.open(twelvePages, 0)[0]
		c.ok(a.Write(c.ctx, 0, ramp(47)), a.Read(c.ctx, 47, nil))
		for opts, text := range map[Options]string{
			{}:                         "Len is 0",
			{Len: 1, PageLen: -1}:      "PageLen is -1",
			{Len: 1, PageLen: 1 << 18}: "from 1 to 131072",
			{Len: 1, CacheBytes: -1}:   "CacheBytes is -1",
		} {
			_, err := Open[int64](c.ctx, a.p.space, opts)
			c.says(err, text)
		}
		_, err := Open[int64](c.ctx, a.p.space, twelvePages)
		c.says(err, "opened it already")
		_, err = Open[float64](c.ctx, c.space(1), twelvePages)
		c.says(err, "47 × float64 in pages of 4, but the one on 0 has IDs [0,12) as 47 × int64")
		_, err = Open[int64](c.ctx, c.space(1), Options{Len: 48, PageLen: 4})
		c.says(err, "48 × int64")

		never := func([]int64) { c.t.Error("an update has run") }
		c.says(a.Read(c.ctx, -1, make([]int64, 1)), "at -1: the array has 47")
		c.says(a.Write(c.ctx, 46, make([]int64, 2)), "2 elements at 46")
		c.says(a.Write(c.ctx, math.MaxInt, make([]int64, 2)), "the array has 47")
		c.says(a.Update(c.ctx, 3, 2, never), "within a page")
		c.says(a.Update(c.ctx, 3, 0, never), "one or more")
		c.says(a.Update(c.ctx, 47, 1, never), "the array has 47")
		c.hasRamp(c.open(twelvePages, 1)[0])
	})
}
