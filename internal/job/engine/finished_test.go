package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
)

func TestAFinishedJobIsReplayedWithoutWorkers(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		options := cell.Options{CheckpointEvery: time.Second, CheckpointDir: t.TempDir(), Resume: true, MinNodes: len(abc)}
		run := func(f drive) (cell.Report, error) {
			return c.first.RunWith(t.Context(), cell.Spec{App: c.cluster.app, Options: options, Drive: f}, RunOptions{KeepFinished: true})
		}
		thenQuiet := func(ctx context.Context, job cell.Job) error {
			return errors.Join(driveRing(1)(ctx, job), job.Quiet(ctx))
		}
		first, err := run(thenQuiet)
		must(t, err)
		left := checkpointsIn(t, options.CheckpointDir)
		if len(left) != 1 || !strings.HasSuffix(left[0], ".done") || first.Checkpoints == 0 || first.Resumed {
			t.Fatalf("the job has left %v, and the report %+v", left, first)
		}
		for _, name := range abc {
			c.nodes[name].kill()
		}

		_, err = run(driveRing(2))
		wantError(t, err, cell.ErrResume, "message 1 of the input differs")
		_, err = run(func(context.Context, cell.Job) error { return nil })
		wantError(t, err, cell.ErrResume, "shorter")
		_, err = run(func(ctx context.Context, job cell.Job) error { return errors.Join(thenQuiet(ctx, job), poke(ctx, job)) })
		wantError(t, err, cell.ErrResume, "longer")
		for range 2 {
			again, err := run(thenQuiet)
			if must(t, err); !again.Resumed || again.Elapsed != first.Elapsed || len(again.Nodes) > 0 {
				t.Errorf("got %+v, after %+v", again, first)
			}
		}

		greedy := c.start(options, func(ctx context.Context, job cell.Job) error {
			err := thenQuiet(ctx, job)
			_, errRecv := job.Recv(ctx)
			return errors.Join(err, errRecv)
		})
		greedy.waitsFor("all the output of the earlier run")
		c.first.Suspend(t.Context())
		c.first.Abort(cell.ErrCanceled)
		greedy.fails(cell.ErrCanceled)
	})
}

func TestAJobSucceedsIfItsRecordCannotBeWritten(t *testing.T) {
	simulate(t, row(1, 0, counting(nil)), func(t *testing.T, c *cluster) {
		c.add("a")
		dir := filepath.Join(t.TempDir(), "checkpoints")
		report, err := c.first.RunWith(t.Context(), cell.Spec{App: c.app, Options: cell.Options{CheckpointDir: dir},
			Drive: func(ctx context.Context, job cell.Job) error {
				return errors.Join(poke(ctx, job), os.Rename(dir, dir+".gone"))
			}}, RunOptions{KeepFinished: true})
		if must(t, err); report.Unsaved != 1 {
			t.Errorf("got %+v", report)
		}
	})
}
