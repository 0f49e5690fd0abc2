// Nas runs two of NASA's parallel benchmarks on ranks, and checks their results: multigrid,
// and a three-dimensional FFT. The problems and their values are those of NPB 3.4 (Bailey and others).
//
//	phx run ./examples/nas --local 2 -- -kernel mg -class A -ranks 8
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/cmplx"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

var apps = []cell.App{mg.App(), ft.App()}

func main() {
	kernel, class := flag.String("kernel", "mg", "mg or ft"), flag.String("class", "S", "S, W, A or B")
	ranks := flag.Int("ranks", 8, "the number of ranks")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: apps, First: func(ctx context.Context, node *phoenix.Node) error {
		result, err := run(ctx, node, *kernel, *class, *ranks)
		fmt.Print(result)
		return err
	}})
}

// run returns the result as text, with an error if it is not NASA's.
func run(ctx context.Context, cluster cell.Cluster, kernel, class string, ranks int) (text string, _ error) {
	var got, want complex128
	var tolerance float64
	switch m, f := mgClasses[class], ftClasses[class]; {
	case m.n == 0:
		return "", fmt.Errorf("there is no class %q: choose S, W, A or B", class)
	case kernel == "mg":
		norms, err := mg.Run(ctx, cluster, ranks, m, rank.Options{})
		if err != nil {
			return "", err
		}
		got, want, tolerance = complex(norms[0], 0), complex(m.norm, 0), 1e-8
		text = fmt.Sprintf("norm = %.12e\nexactly %v\n", norms[0], norms[0])
	case kernel == "ft":
		sums, err := ft.Run(ctx, cluster, ranks, f, rank.Options{})
		if err != nil {
			return "", err
		}
		got, want, tolerance = sums[0], f.checksum, 1e-12
		text = fmt.Sprintf("checksum = %.13g %.13g\nexactly %v\n", real(got), imag(got), got)
	default:
		return "", fmt.Errorf("there is no kernel %q: choose mg or ft", kernel)
	}
	if off := cmplx.Abs(got-want) / cmplx.Abs(want); off > tolerance || math.IsNaN(off) {
		return text, fmt.Errorf("the result differs from NASA's by a relative %.1e", off)
	}
	return text + "that is NASA's value\n", nil
}

// random is the benchmarks' generator.
type random uint64

const multiplier, modulus = 1220703125, 1 << 46 // the first is 5¹³

// randomAfter returns the generator once it has given so many numbers. A product may
// overflow, since the modulus divides 2⁶⁴.
func randomAfter(count int) random {
	x := random(314159265)
	for power := random(multiplier); count > 0; count, power = count/2, power*power%modulus {
		if count%2 == 1 {
			x = x * power % modulus
		}
	}
	return x
}

func (x *random) next() float64 {
	*x = *x * multiplier % modulus
	return float64(*x) / modulus
}
