package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

The flags for the order are GNU sort's. A key is FIELD[.CHAR][MODIFIERS][,FIELD[.CHAR][MODIFIERS]].
It runs to the end of the line unless it has a second part, so -k2,2 is the second field alone.
Its modifiers are b, d, f, g, h, i, M, n, r and V, which mean what those flags do.

Several --in are sorted together. Each may be compressed with gzip or bzip2.
Without --out, the lines go to standard output, and the report to standard error.`,
		Example: `  phx run qsort --in words.txt --out words.txt --unique
  phx run qsort --in monday.log.gz --in tuesday.log --out week.log.gz
  phx run qsort --in sales.csv --header -t, -k3,3nr -k1,1
  du -a | phx run qsort --in - -nr | head
  phx run qsort --n 1000000000 --seed host:7470 --min-nodes 4`,
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || cmd.Flags().Changed("n") {
			return noArgs(cmd, args)
		} else if _, err := strconv.Atoi(args[0]); err == nil && f.order.Numeric && len(f.in) == 0 {
			return fmt.Errorf("-n sorts lines by their numbers: for random keys, write --n %s", args[0])
		}
		return fmt.Errorf("qsort takes no argument: if %q is a file to sort, write --in %[1]s", args[0])
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if f.order.Human && len(f.in) == 0 {
			return pflag.ErrHelp // with nothing to sort, -h means what it does to every verb
		}
		return asUsage(f.check(cmd.Flags().Changed))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("n") {
			return c.sortKeys(cmd.Context(), run, f)
		}
		return c.sortLines(cmd.Context(), run, f)
	}
	flags := cmd.Flags()
	flags.Var(&f.in, "in", "sort the lines of this `file`, or of standard input with -; repeat it")
	flags.StringVar(&f.out, "out", "", "write them to this `file`, which may be an input; gzipped if it ends in .gz (default: standard output)")
	addOrderFlags(flags, &f.order)
	flags.Var(count(&f.n), "n", "sort N random 64-bit keys, and verify them")
	flags.Uint64Var(&f.rand, "rand", 1, "the seed `K` of the random keys")
	markInputs(flags, "in")
	return cmd
}

// addOrderFlags adds GNU sort's flags, under its names.
func addOrderFlags(flags *pflag.FlagSet, o *qsort.Order) {
	flags.VarP(sortKeyList(&o.Keys), "key", "k", "sort by this `key`, such as 2,2n; repeat it for lines that tie")
	flags.VarP(fieldSeparator(&o.Separator), "field-separator", "t", "the `byte` between fields; \\t is a tab (default: blanks)")
	flags.BoolVar(&o.Header, "header", false, "keep the first line on top, and leave it out where another --in begins with it")
	flags.BoolVarP(&o.Numeric, "numeric", "n", false, "compare decimal numbers, such as -1.5")
	flags.BoolVarP(&o.General, "general-numeric-sort", "g", false, "compare floating-point numbers, such as 1e-9")
	flags.BoolVarP(&o.Human, "human-numeric-sort", "h", false, "compare sizes, such as 2K and 1G")
	flags.BoolVarP(&o.Month, "month-sort", "M", false, "compare the names of months")
	flags.BoolVarP(&o.Version, "version-sort", "V", false, "compare versions, so that 1.9 is before 1.10")
	flags.BoolVarP(&o.FoldCase, "ignore-case", "f", false, "take lower case for upper case")
	flags.BoolVarP(&o.SkipBlanks, "ignore-leading-blanks", "b", false, "skip the blanks that a field begins with")
	flags.BoolVarP(&o.Dictionary, "dictionary-order", "d", false, "look only at letters, digits and blanks")
	flags.BoolVarP(&o.Printable, "ignore-nonprinting", "i", false, "look only at printable ASCII")
	flags.BoolVarP(&o.Reverse, "reverse", "r", false, "reverse the order")
	flags.BoolVarP(&o.Stable, "stable", "s", false, "leave lines with equal keys in input order")
	flags.BoolVarP(&o.Unique, "unique", "u", false, "keep only the first of the lines with equal keys")
	flags.BoolVar(&o.Numeric, "numeric-sort", false, "sort's name for --numeric")
	flags.Bool("help", false, "") // cobra's own would take -h
	flags.Lookup("numeric-sort").Hidden, flags.Lookup("help").Hidden = true, true
}

// sortKeyList is the value of -k.
func sortKeyList(keys *string) pflag.Value {
	return flagValue{"key", "", func(s string) error {
		if len(strings.Fields(s)) != 1 {
			return errors.New("want one key, such as 2,2n")
		}
		*keys = strings.TrimSpace(*keys + " " + s)
		return nil
	}}
}

// fieldSeparator is the value of -t.
func fieldSeparator(separator *string) pflag.Value {
	return flagValue{"byte", "", func(s string) error {
		switch s = strings.NewReplacer(`\t`, "\t", `\0`, "\x00").Replace(s); {
		case len(s) != 1:
			return errors.New(`want a single byte, such as a comma, or '\t' for a tab`)
		case *separator != "" && *separator != s:
			return fmt.Errorf("it is already %q, and takes only one value", *separator)
		}
		*separator = s
		return nil
	}}
}

func (f qsortFlags) check(given func(flag string) bool) error {
	switch {
	case given("n") && given("in"):
		return errors.New("give --in or --n, not both")
	case given("n") && (given("out") || f.order != qsort.Order{}):
		return errors.New("--out and the flags for the order go with --in, not with --n")
	case given("n"):
		return nil
	case len(f.in) == 0:
		return errors.New("give what to sort: --in FILE, --in - for standard input, or --n N for random keys")
	case given("rand"):
		return errors.New("--rand goes with --n, not with --in")
	}
	return f.order.Check()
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
	for _, warning := range r.Warnings {
		c.console.printf("warning: %s", warning)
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
