package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/vnode/cell"
)

type qsortFlags struct {
	in, out string
	order   qsort.Order
	n       count
	rand    uint64
}

func (c *cli) qsortCommand(run *runFlags) *cobra.Command {
	var f qsortFlags
	cmd := &cobra.Command{
		Use:   "qsort (--in FILE | --n N)",
		Short: "Sort the lines of a file, or random keys",
		Long: `Sort the lines of a file as "LC_ALL=C sort" does, or sort random 64-bit keys and verify them.

Without --out, the lines go to standard output, and the report to standard error.`,
		Example: `  phx run qsort --in words.txt --out words.txt --unique
  du -a | phx run qsort --in - --numeric --reverse | head
  phx run qsort --n 1000000000 --seed host:7470 --min-nodes 4`,
		Args: noArgs,
	}
	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		given := cmd.Flags().Changed
		if err := cmp.Or(f.check(given, c.json), run.check()); err != nil {
			return usageError{err}
		}
		if f.n.given {
			return c.sortKeys(ctx, run, f)
		}
		return c.sortLines(ctx, run, f)
	})
	flags := cmd.Flags()
	flags.StringVar(&f.in, "in", "", "sort the lines of this `file`, or of standard input with -")
	flags.StringVar(&f.out, "out", "", "write them to this `file`, which may be the input (default: standard output)")
	flags.BoolVar(&f.order.Numeric, "numeric", false, "compare the numbers that the lines begin with, as sort -n does")
	flags.BoolVar(&f.order.Reverse, "reverse", false, "reverse the order, as sort -r does")
	flags.BoolVar(&f.order.Unique, "unique", false, "keep only the first of equal lines, as sort -u does")
	flags.Var(&f.n, "n", "sort N random 64-bit keys, and verify them")
	flags.Uint64Var(&f.rand, "rand", 1, "the seed `K` of the random keys")
	return cmd
}

func (f qsortFlags) check(given func(flag string) bool, json bool) error {
	switch {
	case f.n.given && given("in"):
		return errors.New("give --in or --n, not both")
	case f.n.given && (given("out") || f.order != qsort.Order{}):
		return errors.New("--out, --numeric, --reverse and --unique go with --in, not with --n")
	case f.n.given:
		return nil
	case f.in == "":
		return errors.New("give what to sort: --in FILE, --in - for standard input, or --n N for random keys")
	case given("rand"):
		return errors.New("--rand goes with --n, not with --in")
	case json && f.toStdout():
		return errors.New("--json needs --out FILE: standard output cannot have both the lines and the report")
	}
	return nil
}

func (f qsortFlags) toStdout() bool {
	return f.out == "" || f.out == "-" || f.out == "/dev/stdout" || f.out == "/dev/fd/1"
}

func (c *cli) sortKeys(ctx context.Context, run *runFlags, f qsortFlags) error {
	r, err := c.driveSort(ctx, run, func(ctx context.Context, cluster cell.Cluster, opts cell.Options) (*qsort.Result, error) {
		return qsort.Keys(ctx, cluster, int64(f.n.n), f.rand, opts)
	})
	if err != nil {
		return err
	}
	if !r.Passed {
		err = errors.New("the keys fail their check: they are out of order, or not those that were generated")
	}
	return errors.Join(err, c.print(newQsortResult(r, "keys")))
}

func (c *cli) sortLines(ctx context.Context, run *runFlags, f qsortFlags) error {
	in, info, err := openLines(f.in)
	if err != nil {
		return err
	}
	defer in.Close()

	var r *qsort.Result
	sortTo := func(w io.Writer) (err error) {
		defer in.Close() // before it is replaced, which Windows would refuse
		r, err = c.driveSort(ctx, run, func(ctx context.Context, cluster cell.Cluster, opts cell.Options) (*qsort.Result, error) {
			var lines io.Reader = in
			if !info.Mode().IsRegular() {
				lines = interruptible{ctx, in.Read}
			}
			return qsort.Lines(ctx, cluster, interruptible{ctx, w.Write}, lines, f.order, opts)
		})
		if err == nil && !r.Passed {
			err = errors.New("the output fails its check: it does not have as many lines as it should")
		}
		return err
	}

	if f.toStdout() {
		switch err := (output{name: "standard output"}).fill(untilReaderLeaves(c.stdout), sortTo); {
		case errors.Is(err, errReaderLeft):
			return nil
		case err != nil:
			return err
		}
		_, err := io.WriteString(c.console, newQsortResult(r, "lines").text())
		return err
	}
	out, err := prepareOutput(f.out)
	if err != nil {
		return err
	}
	out.isInput = os.SameFile(info, out.old)
	if err := out.write(sortTo); err != nil {
		return err
	}
	return c.print(newQsortResult(r, "lines"))
}

var errReaderLeft = errors.New("its reader has left")

// untilReaderLeaves tells a reader that has had enough, such as head, from a broken
// connection to the cluster, which has the same errno and is a failure.
func untilReaderLeaves(w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		n, err := w.Write(p)
		if errors.Is(err, syscall.EPIPE) {
			err = errReaderLeft
		}
		return n, err
	})
}

func (c *cli) driveSort(ctx context.Context, run *runFlags, job func(context.Context, cell.Cluster, cell.Options) (*qsort.Result, error)) (r *qsort.Result, err error) {
	stop, release := stopOnSignals(ctx)
	defer release()
	err = c.drive(stop, run, func(ctx context.Context, cluster cell.Cluster, opts cell.Options) (err error) {
		r, err = job(ctx, cluster, opts)
		return err
	})
	return r, err
}

func openLines(name string) (f *os.File, info fs.FileInfo, err error) {
	if f = os.Stdin; name != "-" {
		f, err = os.Open(name)
	}
	if err == nil {
		if info, err = f.Stat(); err == nil && !info.IsDir() {
			return f, info, nil
		}
		f.Close()
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, nil, fmt.Errorf("cannot read %s: %w", name, cmp.Or(err, errors.New("it is a folder")))
}

// interruptible is a reader or a writer that gives up when ctx ends, as one of a
// pipe or a terminal cannot. The call that it gives up is left to the process's exit.
type interruptible struct {
	ctx  context.Context
	call func([]byte) (int, error)
}

func (i interruptible) Read(p []byte) (int, error) { return i.Write(p) }

func (i interruptible) Write(p []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = i.call(p)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-i.ctx.Done():
		return 0, context.Cause(i.ctx)
	}
}

type qsortResult struct {
	N          int64 `json:"n"`
	Duplicates int64 `json:"duplicates"`
	jobResult
	records string // what N counts
}

func newQsortResult(r *qsort.Result, records string) qsortResult {
	return qsortResult{r.N, r.Duplicates, newJobResult(r.Report, r.Seconds, r.Passed, r.Digest), records}
}

func (r qsortResult) text() string {
	rows := []string{fmt.Sprintf("%s\t%d", r.records, r.N)}
	if r.Duplicates > 0 {
		rows = append(rows, fmt.Sprintf("duplicates\t%d left out", r.Duplicates))
	}
	rows = append(rows, fmt.Sprintf("time\t%.3f s", r.Seconds), "check\t"+r.verdict(), "digest\t"+r.Digest)
	return table(append(rows, r.eventRows()...)) + r.nodeTable()
}
