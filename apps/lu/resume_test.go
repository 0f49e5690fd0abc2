package lu

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

// testdata/format1 has the checkpoint of a job on two nodes that was interrupted
// in the middle of its factorization. Every later release must resume it, so it
// is never written anew: a new format gets a folder of its own.
func TestResumesACheckpointOfFormatOne(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "test", Apps: []cell.App{App}})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	cfg := Config{N: 24, Seed: 5, Block: 4, RowClasses: 2}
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
