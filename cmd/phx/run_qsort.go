package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

type qsortFlags struct {
	in    fileNames
	out   string
	order qsort.Order
	n     int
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
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return asUsage(f.check(cmd.Flags().Changed)) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("n") {
			return c.sortKeys(cmd.Context(), run, f)
		}
		return c.sortLines(cmd.Context(), run, f)
	}
	flags := cmd.Flags()
	flags.Var(&f.in, "in", "sort the lines of this `file`, or of standard input with -; repeat it")
	flags.StringVar(&f.out, "out", "", "write them to this `file`, which may be an input; gzipped if it ends in .gz (default: standard output)")
	flags.BoolVar(&f.order.Numeric, "numeric", false, "compare the numbers that the lines begin with, as sort -n does")
	flags.BoolVar(&f.order.Reverse, "reverse", false, "reverse the order, as sort -r does")
	flags.BoolVar(&f.order.Unique, "unique", false, "keep only the first of equal lines, as sort -u does")
	flags.Var(count(&f.n), "n", "sort N random 64-bit keys, and verify them")
	flags.Uint64Var(&f.rand, "rand", 1, "the seed `K` of the random keys")
	markInputs(flags, "in")
	return cmd
}

func (f qsortFlags) check(given func(flag string) bool) error {
	switch {
	case given("n") && given("in"):
		return errors.New("give --in or --n, not both")
	case given("n") && (given("out") || f.order != qsort.Order{}):
		return errors.New("--out, --numeric, --reverse and --unique go with --in, not with --n")
	case given("n"):
		return nil
	case len(f.in) == 0:
		return errors.New("give what to sort: --in FILE, --in - for standard input, or --n N for random keys")
	case given("rand"):
		return errors.New("--rand goes with --n, not with --in")
	}
	return nil
}

func (c *cli) sortKeys(ctx context.Context, run *runFlags, f qsortFlags) error {
	r, err := drive(ctx, c, run, func(ctx context.Context, n *node.Node, opts cell.Options) (*qsort.Result, error) {
		r, err := qsort.Keys(ctx, n, int64(f.n), f.rand, opts)
		if err != nil {
			return nil, err
		} else if !r.Passed {
			err = failedCheck(errors.New("the keys fail their check: they are out of order, or not those that were generated"))
		}
		return r, err
	})
	if r == nil {
		return err
	}
	return errors.Join(err, c.print(newQsortResult(r, "keys")))
}

func (c *cli) sortLines(ctx context.Context, run *runFlags, f qsortFlags) error {
	out, err := c.prepareOutput(cmp.Or(f.out, "-"))
	if err != nil {
		return err
	}
	var inputs []*datafile.Input
	for _, name := range f.in {
		in, err := datafile.Open(name)
		if err != nil {
			return err
		}
		defer in.Close()
		if err := out.MadeFrom(in); err != nil {
			return err
		}
		inputs = append(inputs, in)
	}
	var r *qsort.Result
	err = out.Write(func(w io.Writer) (err error) {
		r, err = drive(ctx, c, run, func(ctx context.Context, n *node.Node, opts cell.Options) (*qsort.Result, error) {
			var readers []io.Reader
			for _, in := range inputs {
				defer in.Close() // before one is replaced, which Windows would refuse
				readers = append(readers, in.Reader(ctx))
			}
			r, err := qsort.LinesOf(ctx, n, datafile.Interruptible(ctx, w.Write), readers, f.order, opts)
			if err == nil && !r.Passed {
				err = failedCheck(errors.New("the output fails its check: it does not have as many lines as it should"))
			}
			return r, err
		})
		return err
	})
	if errors.Is(err, datafile.ErrReaderLeft) {
		return nil
	} else if err != nil {
		return err
	}
	return c.print(newQsortResult(r, "lines"))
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
	rows = append(rows, fmt.Sprintf("time\t%.3f s", r.Seconds), "check\t"+r.verdict())
	return r.report(rows...)
}
