// Cells is the conjugate gradients of bench/cg, with a cell for each square block of the
// grid. It prints the time of an iteration and the sum of x, as its twin in C does.
//
//	phx run ./bench/cg/cells --local 2 --workers 1 -- -side 8
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

var (
	n          = flag.Int("n", 128, "points along the grid's side")
	side       = flag.Int("side", 2, "cells along the grid's side")
	iterations = flag.Int("it", 400, "iterations of one solve")
	solves     = flag.Int("solves", 5, "solves that are timed after the first")
	printEnds  = flag.Bool("ends", false, "print the second at which each solve ends, in place of the result")
)

var app = cell.App{Name: "cg", Plan: func([]byte) (cell.Plan, error) {
	if min(*n, *side, *iterations, *solves) < 1 || *n%*side != 0 {
		return cell.Plan{}, errors.New("all numbers must be above 0, and -side must divide -n")
	}
	plan := cell.Plan{Rows: *side, Cols: *side, New: func(id vnode.ID) cell.Cell { return cell.Auto(newBlock(id)) }}
	return collective.Using(plan, sumRR, sumPQ, sumX), nil
}}

func allCells() vnode.Set { return vnode.Range(0, vnode.ID(*side**side)) }

func drive(ctx context.Context, job cell.Job) (err error) {
	var start time.Time
	var sum cell.Message
	var ends []float64
	for solve := range 1 + *solves {
		if solve == 1 {
			start = time.Now()
		}
		if err := job.Multicast(ctx, allCells(), tagStart, nil); err != nil {
			return err
		}
		if sum, err = job.Recv(ctx); err != nil {
			return err
		}
		ends = append(ends, job.Elapsed().Seconds())
	}
	if *printEnds {
		return json.NewEncoder(os.Stdout).Encode(map[string][]float64{"ends": ends})
	}
	micros := time.Since(start).Seconds() * 1e6 / float64(*solves**iterations)
	_, err = fmt.Printf("{\"us\":%g,\"sum\":%.17g}\n", micros, cell.View[float64](sum.Data)[0])
	return err
}

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{app}, First: func(ctx context.Context, node *phoenix.Node) error {
		report, err := node.Run(ctx, cell.Spec{App: app, Drive: drive})
		for _, n := range report.Nodes {
			if err == nil && n.Tasks == 0 {
				return fmt.Errorf("%s had no part in the work", n.Name)
			}
		}
		return err
	}})
}
