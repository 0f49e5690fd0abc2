// This program counts the primes below a number, on machines that come and go.
//
//	go run . -n 1000000                            on this machine
//	phx run . --seed host:7470 -- -n 100000000     on a cluster
//	go test                                        under joins, leaves and crashes
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func main() {
	n := flag.Uint64("n", 10_000_000, "count the primes below this number")
	flag.Parse()
	phoenix.Main(phoenix.Program{
		Apps: []cell.App{app},
		First: func(ctx context.Context, node *phoenix.Node) error {
			primes, err := countPrimes(ctx, node, *n)
			if err != nil {
				return err
			}
			fmt.Printf("%d primes below %d\n", primes, *n)
			return nil
		},
	})
}

// countPrimes is the driver: it starts the cells, and adds up their answers.
func countPrimes(ctx context.Context, cluster cell.Cluster, n uint64) (primes uint64, err error) {
	drive := func(ctx context.Context, job cell.Job) error {
		if err := job.Multicast(ctx, vnode.Range(0, cells), tagWork, nil); err != nil {
			return err
		}
		for range cells {
			msg, err := job.Recv(ctx)
			if err != nil {
				return err
			}
			primes += cell.Unpack[uint64](msg.Data)[0]
		}
		return nil
	}
	_, err = cluster.Run(ctx, cell.Spec{App: app, Params: cell.Pack(n), Drive: drive})
	return primes, err
}
