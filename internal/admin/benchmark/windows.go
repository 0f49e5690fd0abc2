package benchmark

import (
	"context"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

// puts is what a run of the program measures: round trips of 8 bytes, or else a stream of 1 MiB Puts.
type puts struct {
	stream bool
	each   time.Duration
}

// putter goes by the clock, so it is right only if no rank moves. Its first rank returns the seconds of one repeat.
var putter = rank.New("phx-bench-windows", func(c *rank.Comm, p puts) (seconds float64, _ error) {
	size, other := pingBytes, c.Size()-1-c.Rank()
	if c.Rank() > 0 && other > 0 {
		size = 0
	} else if p.stream {
		size = largeBytes
	}
	data, exposed := filled(size), filled(size)
	w := rank.Expose(c, &exposed, nil)
	if size == 0 {
		return 0, nil
	}
	var s struct {
		batch [1]int
		i     int
	}
	// The first rank chooses the repeats of each batch, and tells the last. A batch of 0 is the end.
	for s.batch[0] = 1; s.batch[0] > 0; {
		start := time.Now()
		for s.i = 0; s.i < s.batch[0]; s.i++ {
			rank.Safepoint(c, &s)
			answered := !p.stream || s.i%streamWindow == streamWindow-1 || s.i == s.batch[0]-1
			if c.Rank() == 0 {
				if w.Put(other, 0, data); answered {
					w.Wait(1)
				}
			} else if w.Wait(1); answered {
				w.Put(other, 0, data[:pingBytes])
			}
		}
		if c.Rank() == 0 {
			s.batch[0], seconds = nextBatch(s.batch[0], time.Since(start), p.each, seconds)
			rank.Send(c, other, 0, s.batch[:])
		} else {
			rank.Recv(c, other, 0, s.batch[:])
		}
	}
	return seconds, nil
})

// nextBatch follows a batch of repeats. Short ones warm up, and give an estimate of the seconds of one
// repeat. From that follows a last batch that takes about the whole time, and gives the result.
func nextBatch(repeats int, took, whole time.Duration, estimate float64) (next int, seconds float64) {
	switch seconds = took.Seconds() / float64(repeats); {
	case estimate > 0:
		return 0, seconds
	case took < whole/warmUpDivisor:
		return 2 * repeats, 0
	}
	return int(whole.Seconds()/seconds) + 1, seconds
}

// streamWindow is how many Puts of a stream get one answer, since a Put never waits.
const streamWindow = 8

// onBoth runs a job on the two processes.
type onBoth RunOn

func (run onBoth) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	report, err := run(ctx, spec, 2)
	if err == nil {
		err = checkUsed(report)
	}
	return report, err
}

func timePuts(ctx context.Context, run RunOn, p puts) (seconds float64, _ error) {
	results, err := putter.Run(ctx, onBoth(run), rowCells, p, rank.Options{Options: cell.Options{MinNodes: 2, NoBalance: true}})
	if err != nil {
		return 0, err
	}
	return results[0], nil
}
