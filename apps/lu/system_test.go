package lu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	coordinate = "%%MatrixMarket matrix coordinate real general\n"
	array      = "%%MatrixMarket matrix array real general\n"
)

func TestBadInput(t *testing.T) {
	for _, test := range []struct {
		cfg         Config
		matrix, rhs string
		early       bool // Check finds it
		want        string
	}{
		{early: true, want: "at least 1"},
		{cfg: Config{N: 2, Matrix: "a"}, early: true, want: "not both"},
		{cfg: Config{N: 2, Block: -1}, early: true, want: "block size"},
		{cfg: Config{N: 2, RowClasses: -1}, early: true, want: "row classes"},
		{cfg: Config{Matrix: "absent.mtx"}, early: true, want: "absent.mtx"},
		{cfg: Config{Matrix: t.TempDir()}, early: true, want: "TestBadInput"},
		{cfg: Config{N: 5000, Block: 1, RowClasses: 5000}, early: true, want: "choose larger blocks"},
		{cfg: Config{N: 20000, Block: math.MaxInt}, early: true, want: "choose smaller blocks"},
		{cfg: Config{N: 10_000_000}, early: true, want: "needs 728 TiB"},
		{matrix: array + "9223372036854775807 9223372036854775807\n", early: true, want: "not enough memory"},
		{matrix: coordinate + "0 0 0\n", early: true, want: "a.mtx: the matrix is empty"},
		{matrix: coordinate + "2 3 0\n", early: true, want: "a.mtx: the matrix is not square"},
		{cfg: Config{N: 2}, rhs: array + "1 2\n1\n2\n", early: true, want: "b.mtx: the right-hand side is 1 × 2, and must have 2 rows to fit the matrix: transpose"},
		{cfg: Config{N: 2}, rhs: array + "2 0\n", early: true, want: "b.mtx: the right-hand side is 2 × 0, and must have from 1"},
		{cfg: Config{N: 2}, rhs: coordinate + "2 1000000000000 0\n", early: true, want: "to 2097152 columns"},
		{cfg: Config{N: 2}, rhs: array + "2 1\n1\n", want: "b.mtx, line 3: the file is truncated"},
		{cfg: Config{N: 1}, rhs: coordinate + "1 1 2\n1 1 1e308\n1 1 1e308\n", want: "b.mtx: the repeated entries of row 1"},
		{matrix: coordinate + "2 2 2\n1 1 1\n3 1 1\n", want: "a.mtx, line 4: the row index"},
		{matrix: coordinate + "1 1 2\n1 1 1e308\n1 1 1e308\n", want: "a.mtx: repeated entries in column 1"},
		{matrix: array + "2 2\n1\n0\n1\n0\n", want: "a.mtx: the matrix is singular: row 2"},
		{matrix: array + "2 2\n1\n1\n0\n0\n", want: "singular: column 2 is all zeros"},
		{matrix: array + "2 2\n1\n2\n2\n4\n", want: "singular: column 2 depends"},
		{matrix: array + "2 2\n1e308\n1\n1e308\n2\n", want: "row 1 overflows"},
		{matrix: npyMatrix(doubling(540, 0x1p490), false), want: "elimination overflows double precision in column 540: the pivots grow"},
		{matrix: array + "1 1\n1e-200\n", rhs: array + "1 1\n1e200\n", want: "solution overflows"},
		{matrix: array + "1 1\n1e200\n", rhs: array + "1 1\n1e-200\n", want: "solution underflows"},
	} {
		if test.matrix != "" {
			test.cfg.Matrix = writeFile(t, "a.mtx", test.matrix)
		}
		if test.rhs != "" {
			test.cfg.RHS = writeFile(t, "b.mtx", test.rhs)
		}
		if err := test.cfg.Check(); (err != nil) != test.early {
			t.Errorf("%s: Check returned %v", test.want, err)
		}
		if _, err := Solve(t.Context(), &shuffler{}, test.cfg); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

// refuser is a cluster that adds up a job's needs, and has no room for them.
type refuser struct{ bytes, overhead int64 }

func (r *refuser) Run(_ context.Context, spec cell.Spec) (cell.Report, error) {
	plan, err := spec.App.Plan(spec.Params)
	if err != nil {
		return cell.Report{}, err
	}
	for id := range vnode.ID(plan.Rows * plan.Cols) {
		r.bytes += plan.Cost(id).Bytes
	}
	r.overhead = plan.Overhead
	return cell.Report{}, cell.ErrMemory
}

func TestNeedsAreKnownBeforeAnythingIsAllocated(t *testing.T) {
	for n, mostOverhead := range map[int64]int64{100: 1 << 20, 8192: 100 << 20, maxOrder: 64 << 30} {
		path := writeFile(t, "a.mtx", fmt.Sprintf("%s%d %[2]d 0\n", coordinate, n))
		var c refuser
		if _, err := Solve(t.Context(), &c, Config{Matrix: path}); !errors.Is(err, cell.ErrMemory) {
			t.Fatal(err)
		}
		// The keepers' squares add a little.
		if extra := c.bytes - 8*n*(n+1+2*probeCount); extra < 0 || extra > max(64<<10, c.bytes/20) || c.overhead <= 0 || c.overhead > mostOverhead {
			t.Errorf("order %d needs %+v", n, c)
		}
	}
}

// pipe returns the path of a pipe that has text in it, and its other end.
func pipe(t *testing.T, text string) (string, *os.File) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's /dev/fd")
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	if _, err := w.WriteString(text); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("/dev/fd/%d", r.Fd()), w
}

func TestPipes(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	a, aEnd := pipe(t, array+"2 2\n0\n2\n4\n0\n")
	b, bEnd := pipe(t, array+"2 1\n8\n6\n")
	aEnd.Close()
	bEnd.Close()
	cfg := Config{Matrix: a, RHS: b}
	if err := cfg.Check(); err != nil {
		t.Fatal(err)
	}
	if x := solve(t, &shuffler{}, cfg).X; x[0] != 3 || x[1] != 2 {
		t.Errorf("x is %v", x)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// canceler is a cluster whose jobs are canceled as they start.
type canceler struct{ shuffler }

func (c *canceler) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return c.shuffler.Run(ctx, spec)
}

func TestCancelInterruptsAStalledPipe(t *testing.T) {
	b, _ := pipe(t, array+"2 1\n8\n")
	if _, err := Solve(t.Context(), &canceler{}, Config{N: 2, RHS: b}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
