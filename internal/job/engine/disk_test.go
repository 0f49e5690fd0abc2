package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var six = []string{"a", "b", "c", "d", "e", "f"}

// keepInMemory leaves a job without a folder only the copies that its workers have.
func (c *cluster) keepInMemory() { c.first.diskBudget = func() int64 { return 0 } }

func TestFourOfSixWorkersMayDieAtOnce(t *testing.T) {
	const perInterval = 6 * int64(time.Second/ringStep)
	for round := range 6 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			simulateRing(t, mib, func(t *testing.T, c *ringTest) {
				c.addWorkers(six)
				r := c.run(often)
				c.reach(t, 3*perInterval+int64(round)*perInterval/6) // so that a start from the beginning shows
				for i := range 4 {
					c.nodes[six[(round+i)%6]].kill()
				}
				r.succeeds()
				c.wantRedone(t, 2*perInterval)
			})
		})
	}
}

func TestACheckpointBeyondTheBudgetStaysOffTheDisk(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.keepInMemory()
		c.addWorkers(abc)
		r := c.run(often)
		before := c.handled.Load()
		c.nodes["a"].kill()
		c.nodes["b"].kill()
		r.succeeds()
		if redone := c.handled.Load() - ringCells*(ringSteps+2); redone < before {
			t.Errorf("only %d of %d handlers ran again", redone, before)
		}
	})
}

func TestAWholeMachineMayDie(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.keepInMemory()
		c.addWorkers(abc, zone("slurm-1"), func(cfg *Config) { cfg.Machine = "one" })
		c.addWorkers([]string{"d"}, zone("slurm-1"), func(cfg *Config) { cfg.Machine = "other" })
		r := c.run(often)
		for _, name := range abc {
			c.nodes[name].kill()
		}
		r.succeeds()
		c.wantRedone(t, oneInterval)
	})
}

func TestAFolderDoesNotDelayCheckpoints(t *testing.T) {
	simulate(t, row(3, 500e6, counting(sleepOn)), func(t *testing.T, c *cluster) {
		for _, name := range abc {
			c.add(name, memory(1<<40))
		}
		r := c.start(cell.Options{MinNodes: 3, CheckpointDir: t.TempDir()}, nil).await()
		must(t, r.job.Send(t.Context(), 0, 1, nil))
		time.Sleep(65 * time.Second) // 25 times a node's 2.5 s, where the driver's link takes three times that
		if got := r.finish().Checkpoints; got != 1 {
			t.Errorf("%d checkpoints, want 1", got)
		}
	})
}

func TestTheFirstCheckpointOfAHugeJobComesWithinFiveMinutes(t *testing.T) {
	simulate(t, row(60, 500e6, counting(sleepOn)), func(t *testing.T, c *cluster) {
		c.add("a", memory(1<<40))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		report, err := c.first.Run(ctx, cell.Spec{App: c.app, Drive: func(ctx context.Context, job cell.Job) error {
			defer time.Sleep(5*time.Minute + 5*time.Second)
			return job.Send(ctx, 0, 1, nil)
		}})
		if must(t, err); report.Checkpoints != 1 {
			t.Errorf("%d checkpoints, want 1", report.Checkpoints)
		}
	})
}

func TestASuspendedJobResumesWhereItStopped(t *testing.T) {
	for name, before := range map[string]func(*ringTest, *running){
		"running": func(*ringTest, *running) {},
		"parked": func(c *ringTest, r *running) {
			for _, name := range abc {
				must(c.t, c.nodes[name].leave())
			}
			r.waitsFor("parked")
		},
		"as all workers leave": func(c *ringTest, _ *running) {
			for _, name := range abc {
				go c.nodes[name].leave() //nolint:errcheck // the work that is redone tells
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateRing(t, mib, func(t *testing.T, c *ringTest) {
				c.addWorkers(abc)
				options := cell.Options{CheckpointEvery: cell.Never, CheckpointDir: t.TempDir()}
				r := c.run(options)
				before(c, r)
				c.first.Suspend(t.Context())
				c.first.Abort(errStopped)
				r.fails(errStopped)

				c.first = c.add("new driver", workers(0))
				c.addWorkers([]string{"d"})
				if options.Resume = true; !c.start(options, driveRing(1)).succeeds().Resumed {
					t.Error("the job started over")
				}
				if name == "running" {
					c.wantRedone(t, 0)
				}
				c.wantRedone(t, ringCells) // the cells of a job that parks run on during its checkpoint
			})
		})
	}
}

func TestADriverThatLeavesTakesALastCheckpoint(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		dir := t.TempDir()
		r := c.run(cell.Options{CheckpointEvery: cell.Never, CheckpointDir: dir})
		wantError(t, c.first.leaveWithin(4*time.Second), context.DeadlineExceeded, "had not finished")
		if r.fails(errStopped); !checkpoint.Exists(dir) {
			t.Error("the folder has no checkpoint")
		}
	})
}

func TestSuspendingEndsWhenNoCheckpointCanBeTaken(t *testing.T) {
	for name, tc := range map[string]struct {
		handler, takes time.Duration
		unsaved        int
	}{
		"a handler does not end": {handler: time.Minute, takes: 20 * time.Second},
		"the disk fails":         {unsaved: 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, row(2, 0, counting(sleepOnce)), func(t *testing.T, c *cluster) {
				c.add("a")
				dir := filepath.Join(t.TempDir(), "checkpoints")
				r := c.start(cell.Options{CheckpointDir: dir}, nil).await()
				must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), int(tc.handler.Seconds()), nil))
				if time.Sleep(time.Second); tc.unsaved > 0 {
					must(t, os.Rename(dir, dir+".gone"))
				}
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				began := time.Now()
				c.first.Suspend(ctx)
				took := time.Since(began).Round(time.Second)
				c.first.Abort(errStopped)
				if r.fails(errStopped); took != tc.takes || r.report.Checkpoints != 0 || r.report.Unsaved != tc.unsaved {
					t.Errorf("after %v, the report is %+v", took, r.report)
				}
			})
		})
	}
}
