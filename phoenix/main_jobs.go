package phoenix

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// childJobs has the flags of `phx run` apply to a program's jobs on cells, and
// lets phx show those jobs.
type childJobs struct {
	phx      *rpc.Stream[parentconn.Report, parentconn.Order]
	defaults parentconn.Options
	count    atomic.Int64
}

func (j *childJobs) run(ctx context.Context, spec cell.Spec, run node.RunFunc) (cell.Report, error) {
	nth := j.count.Add(1)
	if nth == 1 { // a later job must not wait for a node that has left since
		spec.MinNodes = cmp.Or(spec.MinNodes, j.defaults.MinNodes)
	}
	spec.NoBalance = spec.NoBalance || j.defaults.NoBalance
	spec.CheckpointEvery = cmp.Or(spec.CheckpointEvery, j.defaults.CheckpointEvery)
	if spec.CheckpointDir == "" && j.defaults.CheckpointDir != "" {
		spec.CheckpointDir, spec.Resume = j.defaults.CheckpointDir, j.defaults.Resume
		if nth > 1 {
			spec.CheckpointDir = parentconn.LaterFolder(spec.CheckpointDir, nth)
			// Most have nothing to resume, and each would warn of that.
			spec.Resume = spec.Resume && checkpoint.Exists(spec.CheckpointDir)
			if err := os.MkdirAll(spec.CheckpointDir, 0o700); err != nil {
				return cell.Report{}, err
			}
			defer func() { _ = os.Remove(spec.CheckpointDir) }() // fails if checkpoints stay
		}
	}
	own := spec.OnProgress
	spec.OnProgress = func(p cell.Progress) {
		j.phx.Send(parentconn.Report{Kind: parentconn.Progressed, Progress: p})
		if own != nil {
			own(p)
		}
	}
	report, err := run(ctx, spec)
	j.phx.Send(parentconn.Report{Kind: parentconn.JobEnded, Summary: report})
	return report, err
}
