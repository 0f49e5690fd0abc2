package main

import (
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// cells is well above the number of workers, so that the work divides evenly.
	cells = 256
	// batch keeps a handler short: a cell moves only between handlers.
	batch = 1000
)

const (
	tagWork = iota
	tagCount
)

var app = cell.App{Name: "primes", Plan: plan}

// plan runs on every node, and gives each cell a span of the numbers.
func plan(params []byte) (cell.Plan, error) {
	n := cell.Unpack[uint64](params)[0]
	width := n/cells + 1
	spanOf := func(id vnode.ID) *span {
		return &span{next: min(n, width*uint64(id)), end: min(n, width*uint64(id+1))}
	}
	return cell.Plan{
		Rows: 1, Cols: cells, Unit: "numbers",
		New:  func(id vnode.ID) cell.Cell { return cell.Auto(spanOf(id)) },
		Cost: func(id vnode.ID) cell.Cost { return spanOf(id).Cost() },
	}, nil
}

// span is a cell: the numbers that it has yet to test, and the primes so far.
type span struct{ next, end, primes uint64 }

// Handle may be run again after a crash, so it changes nothing but its cell.
func (s *span) Handle(ctx cell.Context, msg cell.Message) error {
	for stop := min(s.next+batch, s.end); s.next < stop; s.next++ {
		if isPrime(s.next) {
			s.primes++
		}
	}
	if s.next < s.end {
		ctx.Send(msg.To, tagWork, nil)
	} else {
		ctx.Send(cell.Driver, tagCount, cell.Pack(s.primes))
	}
	return nil
}

// Cost is the work that is left, for the balancer and the progress bar.
func (s *span) Cost() cell.Cost { return cell.Cost{Work: float64(s.end - s.next)} }

func isPrime(n uint64) bool {
	for d := uint64(2); d*d <= n; d++ {
		if n%d == 0 {
			return false
		}
	}
	return n >= 2
}
