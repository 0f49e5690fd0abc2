// Package qsort sorts the lines of a file, or random keys, on a cluster that may
// grow and shrink meanwhile.
//
// It is a quicksort that takes all its pivots at once. The driver deals the input
// out to the cells and samples it on the way. Each cell splits its part at the
// pivots, and sends every other cell the piece that belongs there. Then each sorts
// what it has been sent, and the driver reads the cells out in order.
package qsort

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/vnode/cell"
)

// App is what a node must be started with to work on this package's jobs.
var App = cell.App{Name: "qsort", Plan: plan}

// Result describes a finished sort.
type Result struct {
	// N counts the lines or keys that were sorted. Duplicates counts the lines
	// among them that [Order.Unique] left out.
	N, Duplicates int64
	// Warnings tell a person why the order may not be the one that was meant, as
	// when the first lines lack the separator, or have it within quotes.
	Warnings []string
	// Seconds runs from the first line read to the last one written. For keys, it
	// runs from the moment that they are in place until they are checked.
	Seconds float64
	// Passed says that every line is accounted for, or that the keys are in order
	// and have the checksum that they had before.
	Passed bool
	// Digest is the SHA-256 of the output, or a 64-bit hash of the keys in their
	// order, in hexadecimal.
	Digest string
	cell.Report
}

// Lines sorts the lines of in on c, and writes them to out. A last line that lacks
// its newline gets one. Nothing is written until all of in has been read.
//
// A regular [os.File] is read in place, from its present offset, and must not change
// until Lines returns. Any other input is first copied to a temporary file.
func Lines(ctx context.Context, c cell.Cluster, out io.Writer, in io.Reader, order Order, opts cell.Options) (*Result, error) {
	return LinesOf(ctx, c, out, []io.Reader{in}, order, opts)
}

// LinesOf is [Lines] for several inputs, which it reads in order and sorts together.
// The last line of each ends with it, even without a newline.
func LinesOf(ctx context.Context, c cell.Cluster, out io.Writer, inputs []io.Reader, order Order, opts cell.Options) (*Result, error) {
	collation, err := order.collation()
	if err != nil {
		return nil, err
	}
	src, err := openSource(ctx, inputs, order.Header)
	if err != nil {
		return nil, err
	}
	defer src.close()
	warnings, err := collation.warnings(src)
	if err != nil {
		return nil, err
	}

	l := newLayout(src.size, false, collation, 0)
	return run(ctx, c, l, opts, func(ctx context.Context, job cell.Job, r *Result) error {
		start := job.Elapsed()
		lines, pivots, err := load(ctx, job, l, src)
		if err != nil {
			return err
		}
		if err := job.Multicast(ctx, l.all(), tagSplit, pivots); err != nil {
			return err
		}
		total, digest, err := drain(ctx, job, l, src.header, out)
		r.Seconds, r.Digest = (job.Elapsed() - start).Seconds(), fmt.Sprintf("%x", digest)
		r.Warnings = warnings
		r.N, r.Duplicates, r.Passed = lines, total.Duplicates, total.Count+total.Duplicates == lines
		return err
	})
}

// Keys sorts n random 64-bit keys on c. They follow from seed, and are made and
// checked in the cells.
func Keys(ctx context.Context, c cell.Cluster, n int64, seed uint64, opts cell.Options) (*Result, error) {
	switch {
	case n < 0:
		return nil, errors.New("the number of keys is negative")
	case n > maxSize/keySize:
		return nil, fmt.Errorf("%w: %d keys would need %.3g bytes", cell.ErrMemory, n, 2*keySize*float64(n))
	}
	l := newLayout(n*keySize, true, collation{}, seed)
	return run(ctx, c, l, opts, l.driveKeys)
}

func run(ctx context.Context, c cell.Cluster, l layout, opts cell.Options, drive func(context.Context, cell.Job, *Result) error) (_ *Result, err error) {
	r := &Result{}
	r.Report, err = c.Run(ctx, cell.Spec{
		App: App, Params: l.encode(), AcceptParams: l.isEncodedBy, Options: opts,
		Drive: func(ctx context.Context, job cell.Job) error { return drive(ctx, job, r) },
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}
