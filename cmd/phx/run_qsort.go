package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/compression"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

type qsortFlags struct {
	in    fileNames
	out   string
	order qsort.Order
	n     count
	rand  uint64
}

func (c *cli) qsortCommand(run *runFlags) *cobra.Command {
	var f qsortFlags
	cmd := &cobra.Command{
		Use:   "qsort (--in FILE | --n N)",
		Short: "Sort the lines of a file, or random keys",
		Long: `Sort the lines of a file as "LC_ALL=C sort" does, or sort random 64-bit keys and verify them.

Several --in are sorted together. Each may be compressed with gzip or bzip2.
Without --out, the lines go to standard output, and the report to standard error.`,
		Example: `  phx run qsort --in words.txt --out words.txt --unique
  phx run qsort --in monday.log.gz --in tuesday.log --out week.log.gz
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
	flags.Var(&f.in, "in", "sort the lines of this `file`, or of standard input with -; repeat it")
	flags.StringVar(&f.out, "out", "", "write them to this `file`, which may be an input; gzipped if it ends in .gz (default: standard output)")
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
	case len(f.in) == 0:
		return errors.New("give what to sort: --in FILE, --in - for standard input, or --n N for random keys")
	case given("rand"):
		return errors.New("--rand goes with --n, not with --in")
	case json && f.toStdout():
		return errors.New("--json needs --out FILE: standard output cannot have both the lines and the report")
	}
	return nil
}

func (f qsortFlags) toStdout() bool {
	d, _ := files.DescriptorAt(f.out)
	return f.out == "" || f.out == "-" || f.out == "/dev/stdout" || d.Own && d.Number == 1
}

func (c *cli) sortKeys(ctx context.Context, run *runFlags, f qsortFlags) error {
	var r *qsort.Result
	var opts cell.Options
	err := c.drive(ctx, run, &opts, func(ctx context.Context, n *node.Node) (err error) {
		r, err = qsort.Keys(ctx, n, int64(f.n.n), f.rand, opts)
		return err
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
	var inputs []*sortInput
	closeInputs := func() {
		for _, in := range inputs {
			in.close()
		}
	}
	defer closeInputs()
	for _, name := range f.in {
		in, err := openSortInput(name)
		if err != nil {
			return err
		}
		inputs = append(inputs, in)
	}

	var r *qsort.Result
	sortTo := func(w io.Writer) (err error) {
		defer closeInputs() // before one is replaced, which Windows would refuse
		var opts cell.Options
		err = c.drive(ctx, run, &opts, func(ctx context.Context, n *node.Node) (err error) {
			var readers []io.Reader
			for _, in := range inputs {
				readers = append(readers, in.reader(ctx))
			}
			r, err = qsort.LinesOf(ctx, n, interruptible{ctx, w.Write}, readers, f.order, opts)
			return err
		})
		if err == nil && !r.Passed {
			err = errors.New("the output fails its check: it does not have as many lines as it should")
		}
		return err
	}

	if f.toStdout() {
		out := output{name: "standard output", gzip: compression.ByName(f.out) == "gzip"}
		switch err := out.fill(untilReaderLeaves(c.stdout), sortTo); {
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
	for _, in := range inputs {
		if !os.SameFile(in.info, out.old) {
			continue
		}
		// A compressed file stays so, whatever its name.
		if out.isInput = true; in.compression != "" {
			if err := out.compressAs(in.compression); err != nil {
				return out.explain(err)
			}
		}
	}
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
