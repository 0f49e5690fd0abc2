//go:build linux

// Program is the phx side of bench/ranks. Its arguments are those of mpi/calls.c, and the number of ranks.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

type params struct {
	call           string
	bytes, repeats int
}

// timing goes by the clock, so it is right only if no rank moves.
type timing struct {
	US float64
	// Safepoints is their share of the time, and Peak the memory of the first process.
	Safepoints, Peak float64
}

var calls = rank.New("calls", func(c *rank.Comm, p params) (timing, error) {
	data := slices.Repeat([]float64{1e-300}, p.bytes/8)
	buf := slices.Clone(data)
	var s struct {
		i     int
		field []float64
	}
	if p.call == "stencil" {
		s.field = data
	}
	left, right := c.Grid(true, c.Size()).Shift(0, 1)
	window := rank.Expose(c, &buf, nil)
	var began time.Time
	var inSafepoints time.Duration
	for ; s.i < 2*p.repeats; s.i++ {
		if s.i == p.repeats {
			began, inSafepoints = time.Now(), 0
		}
		if p.call == "stencil" {
			before := time.Now()
			rank.Safepoint(c, &s)
			inSafepoints += time.Since(before)
		} else {
			rank.Safepoint(c, &s)
		}
		switch {
		case p.call == "allreduce":
			rank.Allreduce(c, data, rank.Sum)
		case p.call == "alltoall":
			rank.Alltoall(c, data, buf)
		case p.call == "stencil":
			u, edge := s.field, min(128, len(s.field)/2)
			rank.Sendrecv(c, right, u[len(u)-edge:], left, u[:edge], 0)
			for i := 1; i < len(u)-1; i++ {
				buf[i] = (u[i-1] + u[i+1]) / 2
			}
			copy(u, buf)
			rank.AllreduceOne(c, u[0], rank.Max)
		case p.call == "put" && c.Rank() == 0:
			window.Put(1, 0, data)
			window.Wait(1)
		case p.call == "put":
			window.Wait(1)
			window.Put(0, 0, data)
		case c.Rank() == 0:
			rank.Send(c, 1, 0, data)
			rank.Recv(c, 1, 0, buf)
		default:
			rank.Recv(c, 0, 0, buf)
			rank.Send(c, 0, 0, data)
		}
	}
	took := time.Since(began).Seconds()
	return timing{US: took / float64(p.repeats) * 1e6, Safepoints: inSafepoints.Seconds() / took}, nil
})

func main() {
	var p params
	flag.StringVar(&p.call, "call", "roundtrip", "roundtrip, put, allreduce, alltoall or stencil")
	flag.IntVar(&p.bytes, "bytes", 8, "the size of a rank's buffer")
	flag.IntVar(&p.repeats, "repeats", 100_000, "the calls that are timed")
	ranks := flag.Int("ranks", 2, "the number of ranks")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{calls.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		timings, err := calls.Run(ctx, node, *ranks, p, rank.Options{})
		if err != nil {
			return err
		}
		timings[0].Peak = rig.Memory(&os.Process{Pid: os.Getpid()}, "VmHWM")
		return json.NewEncoder(os.Stdout).Encode(timings[0])
	}})
}
