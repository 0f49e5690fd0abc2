package heat

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

// serial solves the plate in one array, and returns what Solve should.
func serial(c Config) (digest string, steps int) {
	w, h := c.N+2, c.spacing()
	u := make([]float64, w*w)
	for i := range u {
		u[i] = exact(float64(i%w)*h, float64(i/w)*h, 0)
	}
	for next := slices.Clone(u); steps < c.Steps; {
		change := 0.0
		for y := 1; y <= c.N; y++ {
			for i := y*w + 1; i <= y*w+c.N; i++ {
				next[i] = float64((1-4*ratio)*u[i]) + float64(ratio*(u[i-1]+u[i+1]+u[i-w]+u[i+w]))
				change = max(change, math.Abs(next[i]-u[i]))
			}
		}
		u, next, steps = next, u, steps+1
		if steps%checkEvery == 0 && change/c.timeStep() < c.Tolerance {
			c.Steps = min(c.Steps, steps+checkEvery)
		}
	}
	var sums []byte
	for id := range c.cells().All() {
		var points []float64
		for area, y := c.area(id), 0; y < area.Dy(); y++ {
			points = append(points, u[(area.Min.Y+y)*w+area.Min.X:][:area.Dx()]...)
		}
		sum := sha256.Sum256(cell.Pack(points...))
		sums = append(sums, sum[:]...)
	}
	return fmt.Sprintf("%x", sha256.Sum256(sums)), steps
}

func solve(t *testing.T, cluster cell.Cluster, c Config) *Result {
	t.Helper()
	r, err := Solve(t.Context(), cluster, c)
	if err != nil {
		t.Fatal(err)
	}
	if digest, steps := serial(c); r.Digest != digest || r.Steps != steps {
		t.Errorf("%+v: got %s after %d steps, and the serial run %s after %d", c, r.Digest, r.Steps, digest, steps)
	}
	return r
}

func TestSameBitsUnderChurn(t *testing.T) {
	for seed := range uint64(3) {
		celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(seed)
			r := solve(t, c, Config{N: 22, Block: 8, Steps: 1000, Tolerance: 0.1})
			if r.Steps == 1000 || r.Moves == 0 || r.Recoveries == 0 || r.Checkpoints == 0 {
				t.Errorf("seed %d: it did not converge, or met no churn: %d steps, %+v", seed, r.Steps, r.Report)
			}
		})
	}
}

func TestOddShapes(t *testing.T) {
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		for _, cfg := range []Config{{N: 1, Steps: 3}, {N: 5}, {N: 4, Block: 1, Steps: 201}, {N: 7, Block: 3, Steps: 200, Tolerance: 1e9}} {
			solve(t, c, cfg)
		}
	})
}

func TestErrorIsOfSecondOrder(t *testing.T) {
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		// Both end at the same time of the plate's, while the pattern is still strong.
		coarse, fine := solve(t, c, Config{N: 31, Steps: 40}), solve(t, c, Config{N: 63, Block: 32, Steps: 160})
		if coarse.Error > coarse.Bound || fine.Error > fine.Bound {
			t.Errorf("the errors %g and %g exceed the bounds %g and %g", coarse.Error, fine.Error, coarse.Bound, fine.Bound)
		}
		if gain := coarse.Error / fine.Error; gain < 3.8 || gain > 4.2 {
			t.Errorf("half the spacing divides the error by %g, want 4", gain)
		}
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	if _, err := plan([]byte(`{"Format":2,"N":4}`)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestBadConfigs(t *testing.T) {
	for _, c := range []Config{{}, {N: 1 << 20}, {N: 4, Steps: -1}, {N: 4, Block: -1}, {N: 4, Tolerance: math.NaN()}} {
		if _, err := Solve(t.Context(), nil, c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}
