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
	// Short batches warm up, and tell how many repeats the last one needs. A batch of 0 is the end.
	var s struct {
		batch [1]int
		i     int
	}
	for s.batch[0] = 1; s.batch[0] > 0; {
		start, batch := time.Now(), s.batch[0]
		for s.i = 0; s.i < batch; s.i++ {
			rank.Safepoint(c, &s)
			if c.Rank() == 0 {
				w.Put(other, 0, data)
			} else {
				w.Wait(1)
			}
			switch answered := !p.stream || s.i%streamWindow == streamWindow-1 || s.i == batch-1; {
			case answered && c.Rank() == 0:
				w.Wait(1)
			case answered:
				w.Put(other, 0, data[:pingBytes])
			}
		}
		if c.Rank() > 0 {
			rank.Recv(c, other, 0, s.batch[:])
			continue
		}
		switch took := time.Since(start); {
		case seconds > 0:
			seconds, s.batch[0] = took.Seconds()/float64(batch), 0
		case took < p.each/warmUpDivisor:
			s.batch[0] *= 2
		default:
			seconds = took.Seconds() / float64(batch)
			s.batch[0] = int(p.each.Seconds()/seconds) + 1
		}
		rank.Send(c, other, 0, s.batch[:])
	}
	return seconds, nil
})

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
