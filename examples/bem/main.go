// Bem finds the sound around a vibrating ellipse by boundary elements. It factors the
// complex matrix once, and then solves for one vibration after another.
//
//	phx run ./examples/bem --local 2 -- -n 2000 -solves 100
//
// Each vibration is that of a point source inside, so the sound outside must be that source's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/cmplx"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

const wavenumber = 5

// element is a piece of the boundary. Places and directions in the plane are complex numbers.
type element struct {
	place, normal     complex128
	length, curvature float64
}

func ellipse(n int) []element {
	const a, b = 1, 0.5
	boundary := make([]element, n)
	for i := range boundary {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		speed := math.Hypot(a*sin, b*cos)
		boundary[i] = element{complex(a*cos, b*sin), complex(b*cos/speed, a*sin/speed), 2 * math.Pi * speed / float64(n), a * b / (speed * speed * speed)}
	}
	return boundary
}

// monopole is the sound of a point source, and dipole that of an element.
func monopole(source, at complex128) complex128 {
	kr := wavenumber * cmplx.Abs(at-source)
	return 0.25i * complex(math.J0(kr), math.Y0(kr))
}

func dipole(e element, at complex128) complex128 {
	r := cmplx.Abs(at - e.place)
	cos := real((at-e.place)*cmplx.Conj(e.normal)) / r
	return 0.25i * complex(math.J1(wavenumber*r), math.Y1(wavenumber*r)) * complex(wavenumber*cos*e.length, 0)
}

// influence has what element j contributes to the sound just outside element i.
var influence = lu.NewFormula("bem", func(boundary []element, i, j int) complex128 {
	if e := boundary[j]; i == j {
		return complex(0.5-e.curvature*e.length/(4*math.Pi), 0)
	}
	return dipole(boundary[j], boundary[i].place)
})

// listen returns the largest relative error of the sound at a point outside.
func listen(ctx context.Context, cluster cell.Cluster, n, solves int) (worst float64, err error) {
	const listener = 2 + 1i
	boundary, began := ellipse(n), time.Now()
	factors, err := lu.Factor(ctx, cluster, influence.Matrix(n, boundary), lu.Options{})
	if err != nil {
		return 0, err
	}
	defer factors.Close()
	fmt.Printf("factored in %.2f s, with rcond %.2g\n", time.Since(began).Seconds(), factors.RCond())

	began = time.Now()
	for k := range solves {
		source, vibration := cmplx.Rect(0.3, float64(k)), make([]complex128, n)
		for i, e := range boundary {
			vibration[i] = monopole(source, e.place)
		}
		strengths, err := factors.Solve(ctx, vibration)
		if err != nil {
			return 0, err
		}
		var sound complex128
		for i, e := range boundary {
			sound += strengths[i] * dipole(e, listener)
		}
		worst = max(worst, cmplx.Abs(sound/monopole(source, listener)-1))
	}
	fmt.Printf("%d solves in %.2f s\n", solves, time.Since(began).Seconds())
	return worst, factors.Close()
}

func main() {
	n := flag.Int("n", 2000, "the number of elements")
	solves := flag.Int("solves", 100, "the number of vibrations")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{influence.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		if *n < 1 || *solves < 1 {
			return errors.New("-n and -solves must be at least 1")
		}
		worst, err := listen(ctx, node, *n, *solves)
		if err == nil {
			fmt.Printf("largest error = %.3g\n", worst)
		}
		return err
	}})
}
