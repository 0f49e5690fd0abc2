package lu

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

var goldenDir = flag.String("write-checkpoint", "", "the new `folder` that TestWriteACheckpoint fills")

func goldenSystem(t *testing.T) Config {
	return Config{N: 24, Seed: 5, RHS: writeArray(t, randomMatrix(6, 24, 3)), Block: 4, RowClasses: 2}
}

func startNode(t *testing.T, app cell.App, seeds ...string) *phoenix.Node {
	t.Helper()
	node, err := phoenix.Start(t.Context(), phoenix.Config{Listen: "127.0.0.1:0", Seeds: seeds, Token: "test", Workers: 1, Apps: []cell.App{app}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	return node
}

// sluggish is a kernel that lets checkpoints fall within a tiny job.
type sluggish struct{ kernel.Gonum }

func (k sluggish) Update(c, a, b kernel.Matrix) {
	time.Sleep(100 * time.Millisecond)
	k.Gonum.Update(c, a, b)
}

// TestWriteACheckpoint interrupts a job on two nodes in the middle of its
// factorization. A new format gets a folder of its own:
//
//	go test ./apps/lu -run WriteACheckpoint -write-checkpoint testdata/format2
func TestWriteACheckpoint(t *testing.T) {
	if *goldenDir == "" {
		t.Skip("needs -write-checkpoint")
	}
	app := newApp(sluggish{})
	driver := startNode(t, app)
	startNode(t, app, driver.Addr())

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var early atomic.Int64 // checkpoints that may be from before the middle
	cfg := goldenSystem(t)
	cfg.Options = cell.Options{MinNodes: 2, CheckpointDir: *goldenDir, CheckpointEvery: 50 * time.Millisecond, OnProgress: func(p cell.Progress) {
		if p.Done <= 0.4*p.Total {
			early.Store(int64(p.Checkpoints) + 1)
		} else if int64(p.Checkpoints) > early.Load() {
			interrupt()
		}
	}}
	if _, err := Solve(ctx, withApp{driver, app}, cfg); !errors.Is(err, context.Canceled) {
		t.Fatalf("the job ended with %v", err)
	}
	files, _ := filepath.Glob(filepath.Join(*goldenDir, "*.ckpt")) // the pattern is right
	for _, older := range files[:len(files)-1] {
		if err := os.Remove(older); err != nil {
			t.Fatal(err)
		}
	}
}

type withApp struct {
	cell.Cluster
	app cell.App
}

func (c withApp) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	spec.App = c.app
	return c.Cluster.Run(ctx, spec)
}

// Every later release must resume testdata/format1, so it is not written anew once
// a release has had it.
func TestResumesACheckpointOfFormatOne(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node, cfg := startNode(t, App), goldenSystem(t)
	whole := &shuffler{orderly: true}
	want := solve(t, whole, cfg)

	cfg.Options = cell.Options{CheckpointDir: t.TempDir(), Resume: true}
	if err := os.CopyFS(cfg.CheckpointDir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	other := cfg
	other.Seed++
	if _, err := Solve(ctx, node, other); !errors.Is(err, cell.ErrResume) {
		t.Errorf("another matrix gave %v, want ErrResume", err)
	}
	got, err := Solve(ctx, node, cfg)
	if err != nil {
		t.Fatal(err)
	}
	// The kernel here may not be the one that began the job.
	if !got.Passed || !floats.EqualApprox(got.X, want.X, 1e-10) {
		t.Errorf("x is %v, want %v", got.X, want.X)
	}
	if share := got.Nodes[0].Work / whole.work; !got.Resumed || share < 0.1 || share > 0.7 {
		t.Errorf("%.0f%% of the work was left: %+v", 100*share, got.Report)
	}
	if got.Seconds < 0.5 {
		t.Errorf("the job took %v s, which leaves out the first run's time", got.Seconds)
	}
}
