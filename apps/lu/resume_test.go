package lu

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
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

// goldenSystem is the one in a format's stored checkpoint.
func goldenSystem(t *testing.T, format int) Config {
	if format >= 3 { // large enough for groups
		return Config{N: 60, Seed: 5, RHS: writeArray(t, randomMatrix(6, 60, 1)), Block: 10, RowClasses: 2}
	}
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
type sluggish struct{ kernel.Kernel }

func (k sluggish) Update(c, a, b kernel.Matrix) {
	time.Sleep(100 * time.Millisecond)
	k.Kernel.Update(c, a, b)
}

// TestWriteACheckpoint interrupts a job on two nodes in the middle of its
// factorization. A new format gets a folder of its own:
//
//	go test ./apps/lu -run WriteACheckpoint -write-checkpoint testdata/format4
func TestWriteACheckpoint(t *testing.T) {
	if *goldenDir == "" {
		t.Skip("needs -write-checkpoint")
	}
	app := newApp(sluggish{kernel.Best()})
	driver := startNode(t, app)
	startNode(t, app, driver.Addr())

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var early atomic.Int64 // checkpoints that may be from before the middle
	cfg := goldenSystem(t, format)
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

// resuming returns the options that resume a copy of a stored checkpoint. Every later
// release must resume those, so none is written anew once a release has had it.
func resuming(t *testing.T, folder string) cell.Options {
	t.Helper()
	opts := cell.Options{CheckpointDir: t.TempDir(), Resume: true}
	if err := os.CopyFS(opts.CheckpointDir, os.DirFS(filepath.Join("testdata", folder))); err != nil {
		t.Fatal(err)
	}
	return opts
}

func TestResumesACheckpointOfEachFormat(t *testing.T) {
	for number := 1; number <= format; number++ {
		folder := fmt.Sprint("format", number)
		t.Run(folder, func(t *testing.T) { resumeGoldenSystem(t, folder, number) })
	}
}

func resumeGoldenSystem(t *testing.T, folder string, format int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node, cfg := startNode(t, App), goldenSystem(t, format)
	whole := &shuffler{orderly: true}
	want := solve(t, whole, cfg)

	cfg.Options = resuming(t, folder)
	others := []Config{cfg, cfg}
	others[0].Seed++
	others[1].RowClasses++
	for _, other := range others {
		if _, err := Solve(ctx, node, other); !errors.Is(err, cell.ErrResume) {
			t.Errorf("%+v gave %v, want ErrResume", other, err)
		}
	}
	cfg.RowClasses = 0 // the default gives way to the checkpoint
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

func needsPortableBits(t *testing.T) {
	t.Helper()
	if kernel.Best() == (kernel.Gonum{}) {
		t.Skip("gonum rounds in its own way")
	}
}

// The release that wrote this checkpoint passed its x, which is off by more than 1.
func TestFormatOneStaysUnscaledButIsJudged(t *testing.T) {
	needsPortableBits(t)
	node := startNode(t, App)
	cfg := Config{Matrix: writeFile(t, "a", npyMatrix(gradedRows(), false)), Block: 8, RowClasses: 2, Options: resuming(t, "format1-graded")}
	if _, err := Solve(t.Context(), node, cfg); !errors.Is(err, ErrUnstable) {
		t.Errorf("got %v, want ErrUnstable", err)
	}
	cfg.AcceptIllConditioned = true
	const want = "522675831f3f69f0bc038a710fc8edd34da306add87ae5a8f4ff074886dd48e3"
	if r, err := Solve(t.Context(), node, cfg); err != nil || !r.Resumed || r.Digest != want || offOnes(r.X) < 1 {
		t.Errorf("got %+v and %v, want the digest %s", r, err, want)
	}
}

// inFormat is a cluster that has an app go back to a format, as a checkpoint would.
type inFormat struct {
	*shuffler
	format uint8
}

func (c inFormat) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	spec.Params[0] = c.format
	spec.AcceptParams(spec.Params)
	return c.shuffler.Run(ctx, spec)
}

// A checkpoint may be from any moment, the check included, and a resumed job must repeat
// all input and output up to it. The sums are of the release that brought each format.
func TestEachFormatKeepsItsInputAndOutput(t *testing.T) {
	needsPortableBits(t)
	for i, want := range [format]uint32{0x58b1d5bb, 0x479cba8a, 0x8b063832} {
		sum, rng := crc32.NewIEEE(), rand.New(rand.NewPCG(1, 1))
		for _, spread := range []int{0, 20, 940} {
			c, a := &shuffler{orderly: true}, scaled(rng, laplacian(rng, 30, 1e-9), spread, min(spread, 10))
			cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, a.Slice(0, 30, 0, 9)), Block: 4, RowClasses: 2, AcceptIllConditioned: true}
			if i+1 >= 3 && spread == 20 { // with groups
				cfg.RHS, cfg.Block = "", 10
			}
			if _, err := Solve(t.Context(), inFormat{c, uint8(i + 1)}, cfg); err != nil {
				t.Fatal(err)
			}
			fmt.Fprint(sum, c.transcripts)
		}
		if got := sum.Sum32(); got != want {
			t.Errorf("format %d has the sum %#08x, want %#08x", i+1, got, want)
		}
	}
}
