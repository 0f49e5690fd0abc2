package lu

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// solver drives a job that keeps its factors: PRAC = LU, with the R and C of [scaling].
type solver[T Number] struct {
	driver[T]
	scaling scaling
	// origin has the row of A that each row of the factors comes from, and pivots the diagonal of U.
	origin []int
	pivots []T
	rcond  float64
}

// factor loads, scales, factors and judges the matrix.
func (s *solver[T]) factor(ctx context.Context, acceptIllConditioned bool) error {
	if err := s.loadMatrix(ctx); err != nil {
		return err
	}
	// The scans also multiply A by random signs, for checkFactors.
	signs := probe(0, ones[float64](s.n))
	for i, v := range signs {
		signs[i] = math.Copysign(1, v)
	}
	sums, err := s.scan(ctx, widen[T](signs))
	if err != nil {
		return err
	}
	if err := checkEntries(sums.absolute.Data, sums.colMax); err != nil {
		return err
	}
	if s.scaling, err = s.equilibrate(ctx, sums); err != nil {
		return err
	}
	if s.scaling.units != nil { // A has been scaled
		if sums, err = s.scan(ctx, widen[T](signs)); err != nil {
			return err
		}
	}
	if err := s.eliminate(ctx); err != nil {
		return err
	}

	normA := norm(sums.absolute.Data)
	if err := s.checkFactors(ctx, normA, signs, sums.signed.Data); err != nil {
		return err
	}
	normInverse, err := s.estimateInverse(ctx)
	if finite(normInverse) {
		s.rcond = min(1, 1/normInverse/normA)
	}
	if err == nil && s.rcond < epsilon && !acceptIllConditioned {
		return illConditioned(s.rcond)
	}
	return err
}

// eliminate starts the factorization, and waits until the factors are ready for solves.
func (s *solver[T]) eliminate(ctx context.Context) error {
	if err := s.job.Multicast(ctx, s.columns(0, 1), kindStart.tag(0), nil); err != nil {
		return err
	}
	moves := make([][]move, s.steps)
	s.pivots = make([]T, s.n)
	for range 2 * s.steps { // each panel sends its moves and its diagonal
		msg, err := s.job.Recv(ctx)
		if err != nil {
			return err
		}
		switch k, step := splitTag(msg.Tag); k {
		case kindPivots:
			moves[step] = view[move](msg.Data)
		case kindDiagonal:
			copy(s.pivots[step*s.block:], view[T](msg.Data))
		default:
			return s.failure(msg)
		}
	}
	s.origin = ascending(0, s.n)
	for _, step := range moves {
		rows := make([]int, len(step))
		for i, m := range step {
			rows[i] = s.origin[m.from]
		}
		for i, m := range step {
			s.origin[m.to] = rows[i]
		}
	}
	return s.job.Quiet(ctx)
}

// logDet is [Factors.LogDet].
func (s *solver[T]) logDet() (log float64, sign T) {
	sign = 1
	var powers int64
	origin := slices.Clone(s.origin)
	for i, pivot := range s.pivots {
		fraction, power := math.Frexp(kernel.Abs(pivot))
		log += math.Log(fraction)
		powers += int64(power) - int64(s.scaling.rows[i]) - int64(s.scaling.cols[i])
		sign = direction(kernel.Mul(sign, direction(pivot)))
		for j := origin[i]; j != i; j = origin[i] { // each swap puts a row back
			origin[i], origin[j], sign = origin[j], j, -sign
		}
	}
	return log + float64(powers)*math.Ln2, sign
}

// direction returns v/|v|, or 1 for 0.
func direction[T Number](v T) T {
	if v == 0 {
		return 1
	}
	return kernel.Div(v, kernel.From[T](complex(kernel.Abs(v), 0)))
}

// solve replaces b by the x of Ax = b, or of Aᵀx = b.
func (s *solver[T]) solve(ctx context.Context, b kernel.Of[T], transposed bool) error {
	scaling := s.scaling
	if transposed {
		scaling.rows, scaling.cols = scaling.cols, scaling.rows
	}
	scaling.sides = rhsScales(b, scaling.rows)
	shiftEach(b, scaling.ofB)
	for j := 0; j < b.Cols; j += s.rhsWidth {
		if err := s.substitute(ctx, b.ColRange(j, min(j+s.rhsWidth, b.Cols)), transposed); err != nil {
			return err
		}
	}
	shiftEach(b, scaling.ofY)
	return nil
}

func shiftEach[T Number](m kernel.Of[T], power func(row, col int) int32) {
	for i := range m.Rows {
		for j, v := range m.Row(i) {
			m.Row(i)[j] = shift(v, power(i, j))
		}
	}
}

// substitute is solve for the scaled matrix, and for no more columns than one pass takes.
func (s *solver[T]) substitute(ctx context.Context, b kernel.Of[T], transposed bool) error {
	// The pivoting reorders the equations of A, which are the unknowns of its transpose.
	plain, pivoted := b.Row, func(i int) []T { return b.Row(s.origin[i]) }
	first, equation, unknown := passL, pivoted, plain
	if transposed {
		first, equation, unknown = passUTransposed, plain, pivoted
	}
	for group := range s.groups() {
		lo, hi := s.blocksOf(group)
		rows := kernel.Zeros[T](s.rowsIn(lo, hi), b.Cols)
		for i := range rows.Rows {
			copy(rows.Row(i), equation(lo*s.block+i))
		}
		for _, class := range s.classesIn(lo, hi) {
			if err := s.job.Send(ctx, s.keeperOf(group), kindSides.tag(first.step(class)), shareOf(s.layout, rows, class, lo, hi)); err != nil {
				return err
			}
		}
	}
	for range s.groups() {
		msg, err := s.job.Recv(ctx)
		if err != nil {
			return err
		}
		if msg.Tag != kindX.tag(s.steps) {
			return unexpected(msg)
		}
		x := kernel.Dense(view[T](msg.Data), b.Cols)
		for i := range x.Rows {
			copy(unknown(s.firstRowFrom(msg.From)+i), x.Row(i))
		}
	}
	return nil
}

// checkFactors tests the factors against A, which they have overwritten. It has av = Av from
// before, for random signs v. It solves Aᵀz = r for a random r, and then (Av)·z − v·r equals
// v·(Aᵀz − r): the sum of the solution's defects, with those signs.
func (s *solver[T]) checkFactors(ctx context.Context, normA float64, v []float64, av []T) error {
	r := probe(1, ones[float64](s.n))
	z := widen[T](r)
	if err := s.substitute(ctx, kernel.Dense(z, 1), true); err != nil {
		return err
	}
	defect := -kernel.From[T](complex(dot(v, r), 0))
	for i := range z {
		defect += kernel.Mul(av[i], z[i])
	}
	// A z that has overflowed is for rcond to refuse.
	if size := residual(kernel.Abs(defect), normA, norm1(z), norm1(r), s.n); size >= tolerance {
		return fmt.Errorf("%w (a test leaves a scaled residual of %.2g): %s", ErrUnstable, size, adviceGrowth)
	}
	return nil
}

// estimateInverse returns a lower bound of ‖A⁻¹‖∞ = ‖A⁻ᵀ‖₁ that is nearly always close, by
// Hager's method with Higham's safeguard. It climbs towards the column of A⁻ᵀ with the largest sum.
func (s *solver[T]) estimateInverse(ctx context.Context) (float64, error) {
	const maxSteps = 4
	// The second vector alternates in sign, and finds what the climb from the first is blind to.
	starts := kernel.Zeros[T](s.n, 2)
	for i := range s.n {
		copy(starts.Row(i), widen[T]([]float64{1, float64(1-i%2*2) * (1 + float64(i)/float64(max(s.n-1, 1)))}))
	}
	length := norm1(starts.Column(1))
	if err := s.substitute(ctx, starts, true); err != nil {
		return 0, err
	}
	y, sizes := starts.Column(0), make([]float64, s.n)
	best := norm1(y) / float64(s.n)
	for range maxSteps {
		for i, v := range y {
			y[i] = direction(v)
		}
		if err := s.substitute(ctx, kernel.Dense(conjugate(y), 1), false); err != nil {
			return 0, err
		}
		kernel.Magnitudes(sizes, y)
		clear(y)
		y[floats.MaxIdx(sizes)] = 1
		if err := s.substitute(ctx, kernel.Dense(y, 1), true); err != nil {
			return 0, err
		}
		before := best
		if best = max(best, norm1(y)); !(best > before) {
			break
		}
	}
	return max(best, norm1(starts.Column(1))/length), nil
}

func norm1[T Number](v []T) (total float64) {
	for _, e := range v {
		total += kernel.Abs(e)
	}
	return total
}
