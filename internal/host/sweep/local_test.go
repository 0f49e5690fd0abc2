package sweep_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/sweep"
)

// TestMain makes this binary a local `map` if it is run by that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "map" {
		os.Exit(m.Run())
	}
	status, err := runLocally(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = sweep.ExitError
	}
	os.Exit(status)
}

// selfAsMap returns a folder with a program `map`, which is runLocally.
func selfAsMap(t *testing.T) string {
	self, err := os.Executable()
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(self, filepath.Join(dir, "map")))
	return dir
}

func parse(args ...string) (sweep.Plan, error) {
	var o sweep.Options
	flags := pflag.NewFlagSet("map", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.Register(flags)
	if err := flags.Parse(args); err != nil {
		return sweep.Plan{}, sweep.ExplainFlag(err)
	}
	return sweep.NewPlan(o, flags.Args())
}

// runLocally is the smallest scheduler.
func runLocally(args []string, stdin io.Reader, stdout, stderr io.Writer) (status int, _ error) {
	plan, err := parse(args...)
	if err != nil {
		return 0, err
	}
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	s, err := sweep.Open(ctx, plan, stdin)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if plan.Options.DryRun {
		return 0, s.DryRun(stdout)
	}
	total, _ := s.Total()
	reporter, err := sweep.NewReporter(plan.Options, total, stdout, stderr)
	if err != nil {
		return 0, err
	}
	runner := sweep.NewRunner()
	defer runner.Close()

	var halted atomic.Bool
	var running errgroup.Group
	running.SetLimit(plan.Options.Jobs.Slots(runtime.NumCPU()))
	var errTasks error
	for task, err := range s.Tasks() {
		if halted.Load() {
			break
		}
		if errTasks = err; err != nil || reporter.Finished().Has(task.Seq) {
			continue
		}
		running.Go(func() error {
			if halted.Load() {
				return nil
			}
			var out, errOut tempfile.Spool
			defer out.Close()
			defer errOut.Close()
			result, err := runner.Run(ctx, task, sweep.Setting{}, &out, &errOut)
			if ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			action, err := reporter.Report(task, result, out.Reader(), errOut.Reader())
			if action != sweep.Continue {
				halted.Store(true)
			}
			if action == sweep.KillNow {
				kill()
			}
			return err
		})
	}
	errRun := running.Wait()
	status, err = reporter.Close()
	return status, cmp.Or(errTasks, errRun, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
