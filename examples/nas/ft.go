package main

import (
	"math"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/phx-grid/phx/vnode/rank"
)

type ftClass struct {
	nx, ny, nz, steps int
	checksum          complex128
}

var ftClasses = map[string]ftClass{
	"S": {64, 64, 64, 6, 554.2683411902 + 493.2597244941i},
	"W": {128, 128, 32, 6, 550.4159734538 + 523.9212247086i},
	"A": {256, 256, 128, 6, 509.1487099959 + 510.7917842803i},
	"B": {512, 256, 256, 20, 512.4146770029 + 511.5744692211i},
}

var ft = rank.New("ft", evolve)

// transformer is the Coefficients or the Sequence of a [fourier.CmplxFFT].
type transformer func(fft *fourier.CmplxFFT, dst, src []complex128) []complex128

// transformPlanes transforms planes of rows × width: along their columns, and with alsoRows along their rows.
func transformPlanes(data []complex128, rows, width int, alsoRows bool, transform transformer) {
	const block = 8 // columns that are copied out together, to use whole cache lines
	rowFFT, columnFFT, columns := fourier.NewCmplxFFT(width), fourier.NewCmplxFFT(rows), make([]complex128, block*rows)
	for ; len(data) > 0; data = data[rows*width:] {
		for i := 0; i < rows && alsoRows; i++ {
			transform(rowFFT, data[i*width:][:width], data[i*width:][:width])
		}
		for x := 0; x < width; x += block {
			for i := range rows {
				for j, v := range data[i*width+x:][:block] {
					columns[j*rows+i] = v
				}
			}
			for j := range block {
				transform(columnFFT, columns[j*rows:][:rows], columns[j*rows:][:rows])
			}
			for i := range rows {
				for j := range block {
					data[i*width+x+j] = columns[j*rows+i]
				}
			}
		}
	}
}

// transpose swaps the two slow indices of a grid of planes × rows × width. The rank has its share of
// the planes in from, and gets its share of the rows, as planes, in to.
func transpose(c *rank.Comm, to, from []complex128, planes, rows, width int) {
	parts := make([][]complex128, c.Size())
	for r := range parts {
		lo, hi := r*rows/c.Size(), (r+1)*rows/c.Size()
		parts[r] = make([]complex128, 0, len(from)/rows*(hi-lo))
		for plane := 0; plane < len(from); plane += rows * width {
			parts[r] = append(parts[r], from[plane+lo*width:plane+hi*width]...)
		}
	}
	lo, hi := c.Share(rows)
	plane := 0
	for _, part := range rank.Alltoallv(c, parts) {
		for ; len(part) > 0; plane++ {
			for row := range hi - lo {
				part = part[copy(to[(row*planes+plane)*width:][:width], part):]
			}
		}
	}
}

// damping returns the factor of each frequency along one side, at a step.
func damping(n, step int) []float64 {
	factors := make([]float64, n)
	for i := range factors {
		k := float64((i+n/2)%n - n/2)
		factors[i] = math.Exp(-4e-6 * math.Pi * math.Pi * k * k * float64(step))
	}
	return factors
}

// evolve returns the checksum of the last step.
func evolve(c *rank.Comm, class ftClass) (complex128, error) {
	nx, ny, nz := class.nx, class.ny, class.nz
	zLo, zHi := c.Share(nz)
	yLo, yHi := c.Share(ny)
	// space is indexed by z, y and x, and the two spectra by y, z and x.
	space := make([]complex128, (zHi-zLo)*ny*nx)
	spectrum, damped := make([]complex128, (yHi-yLo)*nz*nx), make([]complex128, (yHi-yLo)*nz*nx)
	x := randomAfter(2 * zLo * ny * nx)
	for i := range space {
		space[i] = complex(x.next(), x.next())
	}
	transformPlanes(space, ny, nx, true, (*fourier.CmplxFFT).Coefficients)
	transpose(c, spectrum, space, nz, ny, nx)
	transformPlanes(spectrum, nz, nx, false, (*fourier.CmplxFFT).Coefficients)

	var s struct {
		step     int
		checksum complex128
	}
	for s.step < class.steps {
		rank.Safepoint(c, &s)
		c.Progress(s.step, class.steps)
		s.step++
		dx, dy, dz := damping(nx, s.step), damping(ny, s.step), damping(nz, s.step)
		for row := range len(spectrum) / nx {
			factor := dy[yLo+row/nz] * dz[row%nz]
			for i, v := range spectrum[row*nx:][:nx] {
				damped[row*nx+i] = v * complex(factor*dx[i], 0)
			}
		}
		transformPlanes(damped, nz, nx, false, (*fourier.CmplxFFT).Sequence)
		transpose(c, space, damped, ny, nz, nx)
		transformPlanes(space, ny, nx, true, (*fourier.CmplxFFT).Sequence)
		var sum complex128
		for j := 1; j <= 1024; j++ {
			if z := 5 * j % nz; z >= zLo && z < zHi {
				sum += space[((z-zLo)*ny+3*j%ny)*nx+j%nx]
			}
		}
		s.checksum = rank.AllreduceOne(c, sum, rank.Sum) / complex(float64(nx*ny*nz), 0)
	}
	return s.checksum, nil
}
