//go:build unix

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/vnode/cell"
)

// longJob is a system that takes long enough to be disturbed while it is solved.
type longJob struct {
	n      int
	flags  string
	digest string // of an undisturbed run
}

// work is its FLOP.
func (j longJob) work() int { return 2 * j.n * j.n * j.n / 3 }

func solveInPeace(t *testing.T, n int) longJob {
	t.Helper()
	flags := fmt.Sprintf("--n %d --rand 7 --row-classes 2", n)
	return longJob{n, flags, newUser(t).solveAlone(flags + " --local 2").passes().Digest}
}

// sizeLargeJob returns a job that keeps the CPUs busy for some seconds.
func sizeLargeJob(t *testing.T) longJob {
	t.Helper()
	const probeN = 2560
	probe := newUser(t).solveAlone(fmt.Sprint("--workers 1 --n ", probeN))
	probe.passes()
	// CPU time, unlike the clock, does not depend on what else is running.
	cpuSeconds := 4 * float64(min(max(runtime.GOMAXPROCS(0), 2), 4))
	return solveInPeace(t, int(probeN*math.Cbrt(cpuSeconds/probe.cmd.ProcessState.UserTime().Seconds())))
}

const (
	// brakeEnv names the file that cmd/phx/brake.go reads.
	brakeEnv = "PHX_TEST_BRAKE="
	// brakedSeconds is what a braked job would take on one worker.
	brakedSeconds = 30
)

var braked struct {
	sync.Mutex
	job longJob
}

// withBrakedJob returns a small job, and a user whose workers crawl through it until
// the test asks for the result. So it lasts, and leaves the CPUs to other tests.
func withBrakedJob(t *testing.T) (longJob, *user) {
	t.Helper()
	const n = 2048
	braked.Lock()
	defer braked.Unlock()
	if braked.job.digest == "" {
		braked.job = solveInPeace(t, n)
	}
	return braked.job, newUser(t, brakeFor(t, braked.job.work()))
}

// brakeFor returns the environment entry that makes so much work last brakedSeconds.
func brakeFor(t *testing.T, work int) string {
	t.Helper()
	brake := filepath.Join(t.TempDir(), "brake")
	applyBrake(t, brake, work)
	return brakeEnv + brake
}

func applyBrake(t *testing.T, file string, work int) {
	t.Helper()
	if err := os.WriteFile(file, fmt.Append(nil, work/brakedSeconds), 0o600); err != nil {
		t.Fatal(err)
	}
}

// releaseBrake lets all the workers of the job's user run at full speed from now on.
func (j job) releaseBrake() {
	j.t.Helper()
	for _, v := range j.cmd.Env {
		if brake, ok := strings.CutPrefix(v, brakeEnv); ok {
			if err := os.RemoveAll(brake); err != nil {
				j.t.Fatal(err)
			}
		}
	}
}

// planner is a cluster that only plans its job.
type planner struct{ plan cell.Plan }

func (p *planner) Run(_ context.Context, spec cell.Spec) (_ cell.Report, err error) {
	p.plan, err = spec.App.Plan(spec.Params)
	return cell.Report{}, cmp.Or(err, context.Canceled)
}

// memoryForCells returns a --memory that leaves room for this share of the cells.
func (j longJob) memoryForCells(t *testing.T, share float64) string {
	t.Helper()
	var p planner
	if _, err := lu.Solve(t.Context(), &p, lu.Config{N: j.n, RowClasses: 2}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return j.memoryFor(share + float64(p.plan.Overhead)/float64(8*j.n*j.n))
}

// memoryFor returns a --memory that is this share of the matrix.
func (j longJob) memoryFor(share float64) string {
	return fmt.Sprint(int(share * 8 * float64(j.n*j.n)))
}
