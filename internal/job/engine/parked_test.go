package engine

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
)

func TestAParkedJobWithoutAFolderIsSavedAndResumes(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers([]string{"a"})
		r := c.run(cell.Options{CheckpointEvery: cell.Never})
		c.reach(t, 200)
		if dir, err := c.first.SaveParked(t.Context()); dir != "" || err != nil {
			t.Fatalf("for a job that runs, got %q and %v", dir, err)
		}
		must(t, c.nodes["a"].leave())
		dir, err := c.first.SaveParked(t.Context())
		must(t, err)
		c.first.kill()
		r.fails(errStopped)

		c.first = c.add("new driver", workers(0))
		c.addWorkers([]string{"b"})
		options := cell.Options{CheckpointEvery: time.Second, CheckpointDir: dir, Resume: true}
		c.start(options, driveRing(2)).fails(cell.ErrResume, "message 1 of the input differs")
		if !c.start(options, driveRing(1)).succeeds().Resumed {
			t.Error("the job started over")
		}
		c.wantRedone(t, ringCells) // a cell that is saved runs on until all are
	})
}

func TestAParkedJobThatCannotBeSavedGoesOnWaiting(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	app := row(1, 0, counting(func(c *counter, ctx cell.Context, msg cell.Message) error {
		ctx.Send(cell.Driver, int(c.handled), make([]byte, msg.Tag))
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, r.job.Send(t.Context(), 0, 9*mib, nil))
		_, err := r.job.Recv(t.Context())
		must(t, errors.Join(err, a.leave()))
		_, err = c.first.SaveParked(t.Context())
		wantError(t, err, nil, "over 8.0 MiB of output", "signal again")
		c.add("b")
		r.checkCounts(1, 2)
		r.finish()
	})
	if left, err := os.ReadDir(temp); len(left) > 0 || err != nil {
		t.Errorf("%v is left (%v)", left, err)
	}
}
