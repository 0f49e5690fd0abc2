// Package apps has the apps that come with phx, and tests that hold them to the
// checkpoints of earlier releases.
package apps

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var newFormat = flag.String("write-checkpoints", "", "the new `folder` that TestWriteCheckpoints fills")

// A job runs to its end, and returns what no checkpoint may change of its result.
type job func(context.Context, cell.Cluster, cell.Options) (result string, _ cell.Report, _ error)

// storedJobs have checkpoints in testdata. Those of LU are in lu/testdata.
var storedJobs = map[string]job{
	"heat": func(ctx context.Context, c cell.Cluster, opts cell.Options) (string, cell.Report, error) {
		r, err := heat.Solve(ctx, c, heat.Config{N: 7, Block: 4, Steps: 210, Options: opts})
		if err != nil {
			return "", cell.Report{}, err
		}
		// The last bits of a sine differ among processors.
		return fmt.Sprintf("%d steps, error %.6g", r.Steps, r.Error), r.Report, nil
	},
	"qsort-lines": func(ctx context.Context, c cell.Cluster, opts cell.Options) (string, cell.Report, error) {
		return sorted(qsort.Lines(ctx, c, io.Discard, bytes.NewReader(numbers(17<<10)), qsort.Order{Numeric: true, Reverse: true, Unique: true}, opts))
	},
	"qsort-keys": func(ctx context.Context, c cell.Cluster, opts cell.Options) (string, cell.Report, error) {
		return sorted(qsort.Keys(ctx, c, 2100, 7, opts))
	},
	"collectives": runCollectives,
	"rounds":      runRounds,
}

// numbers returns lines of at least so many bytes, some of them equal.
func numbers(size int) (text []byte) {
	for i := 0; len(text) < size; i++ {
		text = fmt.Appendf(text, "%d.5\n", i*7919%2003-1000)
	}
	return text
}

func sorted(r *qsort.Result, err error) (string, cell.Report, error) {
	if err != nil {
		return "", cell.Report{}, err
	}
	return fmt.Sprint(r.Passed, r.N, r.Duplicates, r.Digest), r.Report, nil
}

func onTwoNodes(t *testing.T, f func(*testing.T, *celltest.Cluster)) {
	celltest.Run(t, []cell.App{heat.App, qsort.App, collectives, rounds}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		c.Join()
		f(t, c)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tasks(r cell.Report) (n int64) {
	for _, node := range r.Nodes {
		n += node.Tasks
	}
	return n
}

// resuming returns the options that resume a stored checkpoint.
func resuming(t *testing.T, path string) cell.Options {
	data, err := os.ReadFile(path)
	must(t, err)
	opts := cell.Options{CheckpointDir: t.TempDir(), Resume: true}
	must(t, os.WriteFile(filepath.Join(opts.CheckpointDir, "phx-checkpoint-000001.ckpt"), data, 0o600))
	return opts
}

// Every later release must resume these files, so none is written anew once a release
// has had it.
func TestResumesStoredCheckpoints(t *testing.T) {
	for name, run := range storedJobs {
		t.Run(name, func(t *testing.T) {
			paths, _ := filepath.Glob(filepath.Join("testdata", "format*", name+"-*.ckpt")) // the pattern is right
			if len(paths) == 0 {
				t.Fatal("the job has no checkpoints")
			}
			onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
				want, whole, err := run(t.Context(), c, cell.Options{CheckpointEvery: cell.Never})
				must(t, err)
				for _, path := range paths {
					opts := resuming(t, path)
					opts.CheckpointEvery = cell.Never
					got, rest, err := run(t.Context(), c, opts)
					if err != nil || got != want {
						t.Errorf("%s: got %q and %v, want %q", path, got, err, want)
					} else if !rest.Resumed || tasks(rest) == 0 || tasks(rest) >= tasks(whole) {
						t.Errorf("%s: resumed is %v, with %d of %d handlers left", path, rest.Resumed, tasks(rest), tasks(whole))
					}
				}
			})
		})
	}
}

// Such a job's collectives must stay on their old trees through moves and recoveries.
func TestAnOldJobKeepsItsFormatUnderChurn(t *testing.T) {
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		want, _, err := runRounds(t.Context(), c, cell.Options{})
		must(t, err)
		c.Churn(1)
		got, report, err := runRounds(t.Context(), c, resuming(t, "testdata/format1/rounds-1.ckpt"))
		if err != nil || got != want || report.Moves+report.Recoveries == 0 {
			t.Errorf("got %q and %v, want %q; the report is %+v", got, err, want, report)
		}
	})
}

// TestWriteCheckpoints keeps some from each job's course. A new format gets a
// folder of its own:
//
//	go test ./apps -run WriteCheckpoints -write-checkpoints testdata/format3
func TestWriteCheckpoints(t *testing.T) {
	if *newFormat == "" {
		t.Skip("needs -write-checkpoints")
	}
	must(t, os.Mkdir(*newFormat, 0o777))
	for name, run := range storedJobs {
		onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
			var all [][]byte
			dir := t.TempDir()
			_, _, err := run(t.Context(), c, cell.Options{CheckpointEvery: time.Millisecond, CheckpointDir: dir, OnProgress: func(p cell.Progress) {
				files, _ := filepath.Glob(filepath.Join(dir, "*.ckpt"))
				if p.Checkpoints > len(all) && len(files) > 0 {
					if data, err := os.ReadFile(files[len(files)-1]); err == nil { // or it has just been replaced
						all = append(all, data)
					}
				}
			}})
			must(t, err)
			const kept = 3
			if len(all) < kept {
				t.Fatalf("%s took %d checkpoints", name, len(all))
			}
			for i := range kept {
				must(t, os.WriteFile(filepath.Join(*newFormat, fmt.Sprintf("%s-%d.ckpt", name, i+1)), all[(2*i+1)*len(all)/(2*kept)], 0o666))
			}
		})
	}
}
