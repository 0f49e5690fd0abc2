package engine

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode/cell"
)

// crashRing runs the ring for a while, kills every node, and starts a new cluster.
func crashRing(t *testing.T, c *ringTest, workers ...string) (resume cell.Options, elapsed time.Duration) {
	t.Helper()
	options := cell.Options{CheckpointEvery: time.Second, CheckpointDir: t.TempDir()}
	c.addWorkers(abc)
	r := c.run(options)
	r.takesCheckpoint()
	c.first.kill()
	for _, name := range abc {
		c.nodes[name].kill()
	}
	r.fails(errStopped)
	c.first = c.add("new driver", func(cfg *Config) { cfg.Workers = 0 })
	c.addWorkers(workers)
	options.Resume = true
	return options, r.report.Elapsed
}

func checkpointsIn(t *testing.T, dir string) (paths []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		if info, _ := e.Info(); info.Size() > 0 {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

func TestAJobResumesOnOtherNodes(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		options, before := crashRing(t, c, "d", "e")
		began := time.Now()
		report := c.start(options, driveRing(1)).succeeds()
		c.wantRedone(t, oneInterval)
		if earlier := report.Elapsed - time.Since(began); !report.Resumed || earlier < before-2*time.Second || earlier > before {
			t.Errorf("resumed is %v, with %v of an earlier run of %v", report.Resumed, earlier, before)
		}
		if left := checkpointsIn(t, options.CheckpointDir); len(left) > 0 {
			t.Errorf("the job has left %v", left)
		}
	})
}

func TestAResumedJobRecoversAndResumesAgain(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		options, _ := crashRing(t, c, "d", "e")
		r := c.start(options, driveRing(1))
		c.reach(t, 10)
		c.nodes["d"].kill()
		r.takesCheckpoint()
		c.reach(t, 200)
		c.first.Cancel(r.progress.Load().Job)
		r.fails(cell.ErrCanceled)
		c.start(options, driveRing(1)).succeeds()
		c.wantRedone(t, 2*oneInterval)
	})
}

func TestResumingRefusesAnotherInput(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		options, _ := crashRing(t, c, "d")
		before := c.handled.Load()
		c.start(options, driveRing(2)).fails(cell.ErrResume, "message 1 of the input differs")
		_, err := c.first.Run(t.Context(), cell.Spec{App: c.cluster.app, Params: []byte{1}, Drive: driveRing(1), Options: options})
		wantError(t, err, cell.ErrResume, "settings differ")
		idle := c.start(options, nil)
		idle.waitsFor("the input of the earlier run, to compare it (0 of 2 messages)")
		close(idle.end)
		idle.fails(cell.ErrResume, "shorter")
		other := c.cluster.app
		other.Name = "other"
		_, err = c.first.Run(t.Context(), cell.Spec{App: other, Drive: driveRing(1), Options: options})
		wantError(t, err, cell.ErrResume, `the app "test"`)
		c.start(cell.Options{CheckpointDir: options.CheckpointDir}, driveRing(1)).fails(nil, "--resume")
		c.start(cell.Options{Resume: true}, driveRing(1)).fails(nil, "no CheckpointDir")
		if c.handled.Load() != before {
			t.Error("a job that was refused has run")
		}
		c.start(options, driveRing(1)).succeeds()
		c.wantRedone(t, oneInterval)
	})
}

func TestResumingFallsBackFromADamagedCheckpoint(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		options, _ := crashRing(t, c, "d")
		paths := checkpointsIn(t, options.CheckpointDir)
		newest := paths[len(paths)-1]
		data, err := os.ReadFile(newest)
		must(t, err)
		data[len(data)/2]++
		must(t, os.WriteFile(newest, data, 0o600))
		if !c.start(options, driveRing(1)).succeeds().Resumed {
			t.Error("the job started over")
		}
		c.wantRedone(t, oneInterval)
	})
}

func TestAJobGoesOnWhenItsDiskFails(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		dir := filepath.Join(t.TempDir(), "checkpoints")
		r := c.run(cell.Options{CheckpointEvery: time.Second, CheckpointDir: dir})
		must(t, os.Rename(dir, dir+".gone"))
		time.Sleep(time.Second) // for the progress to catch up
		saved := r.progress.Load().Checkpoints
		clustertest.Eventually(t, "there are checkpoints in memory", func() bool { return r.progress.Load().Unsaved >= 4 })
		c.nodes["a"].kill()
		if report := r.succeeds(); report.Checkpoints != saved || report.Unsaved < 4 {
			t.Errorf("the folder got %d checkpoints, and the report is %+v", saved, report)
		}
		c.wantRedone(t, oneInterval)
	})
}

func TestAResumeRepeatsOutputAsItWasSent(t *testing.T) {
	app := row(1, 0, counting(func(_ *counter, ctx cell.Context, _ cell.Message) error {
		ctx.Send(cell.Driver, 0, []byte("as sent"))
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		options := cell.Options{CheckpointEvery: time.Second, CheckpointDir: t.TempDir(), Resume: true}
		for run := range 2 {
			r := c.start(options, nil).await()
			must(t, r.job.Send(t.Context(), 0, 0, nil))
			msg, err := r.job.Recv(t.Context())
			if must(t, err); string(msg.Data) != "as sent" {
				t.Errorf("run %d got %q", run, msg.Data)
			}
			clear(msg.Data)
			if run == 0 {
				r.takesCheckpoint()
			}
			c.first.Cancel(r.job.(*driver).id)
			r.fails(cell.ErrCanceled)
		}
	})
}

func TestAPanicInAcceptParamsFailsOnlyTheJob(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		options, _ := crashRing(t, c, "d")
		_, err := c.first.Run(t.Context(), cell.Spec{App: c.cluster.app, Options: options, Drive: driveRing(1),
			AcceptParams: func([]byte) bool { panic("no such format") }})
		wantError(t, err, nil, "panic: no such format")
		// The folder is not left locked, and its checkpoint is as it was.
		if !c.start(options, driveRing(1)).succeeds().Resumed {
			t.Error("the job did not resume afterwards")
		}
	})
}
