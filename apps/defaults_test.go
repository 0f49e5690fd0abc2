package apps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var errWaits = errors.New("the driver waits for its cells")

// opening is a cluster without cells. It sums up what a resume compares: a job's
// parameters, and its input until Drive first waits.
type opening struct{ sum hash.Hash32 }

func (o opening) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	// An app in a later format must go back to the first, which is its first byte.
	first := append([]byte{1}, spec.Params[1:]...)
	if spec.App.Name == lu.App.Name { // it began with n, and ended with a row class for each 16,384 rows
		n := cell.Unpack[uint32](first[1:5])[0]
		copy(first[len(first)-4:], cell.Pack((n+16383)/16384))
	}
	if spec.App.Name == qsort.App.Name { // it lacked the order's three fields, which are a byte each if empty
		first = first[:len(first)-3]
	}
	if spec.AcceptParams != nil && spec.AcceptParams(first) {
		spec.Params = first
	}
	o.sum.Write(spec.Params)
	return cell.Report{}, spec.Drive(ctx, o)
}

func (o opening) Multicast(_ context.Context, to vnode.Set, tag int, data []byte) error {
	for id := range to.All() {
		o.sum.Write(cell.Pack(id))
	}
	o.sum.Write(cell.Pack(int64(tag), int64(len(data))))
	o.sum.Write(data)
	return nil
}

func (o opening) Send(ctx context.Context, to vnode.ID, tag int, data []byte) error {
	return o.Multicast(ctx, vnode.Of(to), tag, data)
}

func (o opening) SendFrom(ctx context.Context, to vnode.ID, tag int, data []byte, _ io.ReaderAt, _ int64) error {
	return o.Send(ctx, to, tag, data)
}

func (opening) Recv(context.Context) (cell.Message, error) { return cell.Message{}, errWaits }
func (opening) Quiet(context.Context) error                { return errWaits }
func (opening) Elapsed() time.Duration                     { return 0 }

// The stored checkpoints are of jobs too small to meet the apps' defaults: the sizes of
// blocks, the counts of cells, and how input is cut into messages. A release that
// retunes one must keep the old for the jobs that it resumes.
func TestLargeJobsBeginAsInFormatOne(t *testing.T) {
	ctx, opts := t.Context(), cell.Options{CheckpointDir: "unused"}
	solve := func(c cell.Cluster, cfg lu.Config) error {
		cfg.Options, cfg.Nodes = opts, 100 // which must make no difference
		_, err := lu.Solve(ctx, c, cfg)
		return err
	}
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "A.mtx")
		must(t, os.WriteFile(path, []byte("%%MatrixMarket matrix "+text), 0o600))
		return path
	}
	sizes := []int{1, 1535, 1536, 4095, 4096, 4097, 16384, 16385, 60000}
	for name, tc := range map[string]struct {
		want  uint32
		sizes []int
		begin func(c cell.Cluster, n int) error
	}{
		"heat": {0x4e1c2efd, sizes, func(c cell.Cluster, n int) error {
			_, err := heat.Solve(ctx, c, heat.Config{N: n, Steps: 10, Options: opts})
			return err
		}},
		"qsort of keys": {0xe3975d9f, sizes, func(c cell.Cluster, n int) error {
			_, err := qsort.Keys(ctx, c, int64(n)*int64(n), 1, opts)
			return err
		}},
		"qsort of lines": {0x334cbbc2, []int{2, 260}, func(c cell.Cluster, n int) error {
			_, err := qsort.Lines(ctx, c, io.Discard, bytes.NewReader(bytes.Repeat(numbers(256<<10), n)), qsort.Order{}, opts)
			return err
		}},
		"lu": {0x924518c4, sizes, func(c cell.Cluster, n int) error { return solve(c, lu.Config{N: n}) }},
		"lu of an array": {0xdf9715c9, []int{400}, func(c cell.Cluster, n int) error {
			return solve(c, lu.Config{Matrix: file(fmt.Sprintf("array real general\n%d %d\n%s", n, n, strings.Repeat("1\n", n*n)))})
		}},
		"lu of coordinates": {0x12fc528c, []int{70000}, func(c cell.Cluster, n int) error {
			return solve(c, lu.Config{Matrix: file(fmt.Sprintf("coordinate real general\n400 400 %d\n%s", n, strings.Repeat("9 99 1\n", n)))})
		}},
	} {
		c := opening{crc32.NewIEEE()}
		for _, n := range tc.sizes {
			if err := tc.begin(c, n); !errors.Is(err, errWaits) {
				t.Errorf("%s, %d: %v", name, n, err)
			}
		}
		if got := c.sum.Sum32(); got != tc.want {
			t.Errorf("%s has the sum %#08x, want %#08x: the checkpoints of earlier releases would be refused", name, got, tc.want)
		}
	}
}
