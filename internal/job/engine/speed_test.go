package engine

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	stepperCells = 40
	stepWorks    = 50
	stepWork     = 10 * time.Millisecond
	// stepperTime is the job's time on one node at full speed.
	stepperTime = stepperCells * stepWorks * stepWork
)

// stepper is a cell that works through its steps alone, at its node's speed.
type stepper struct {
	done     uint64
	stepTime func() time.Duration
}

func (c *stepper) Handle(ctx cell.Context, msg cell.Message) error {
	time.Sleep(c.stepTime())
	if c.done++; c.done < stepWorks {
		ctx.Send(msg.To, 0, nil)
	}
	return nil
}

func (c *stepper) Cost() cell.Cost { return cell.Cost{Bytes: mib, Work: float64(stepWorks - c.done)} }

func (c *stepper) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, c.done), nil
}

func (c *stepper) UnmarshalBinary(b []byte) error {
	c.done = binary.LittleEndian.Uint64(b)
	return nil
}

// stepAll has every stepper take its steps.
func stepAll(ctx context.Context, job cell.Job) error {
	if err := job.Multicast(ctx, vnode.Range(0, stepperCells), 0, nil); err != nil {
		return err
	}
	return job.Quiet(ctx)
}

// speed gives a node's share of a full core, so long after the job's start.
type speed = func(time.Duration) float64

func full(time.Duration) float64 { return 1 }

// runChores runs the job on one node for each speed.
func runChores(t *testing.T, options cell.Options, speeds ...speed) (report cell.Report) {
	t.Helper()
	var began time.Time
	appAt := func(s speed) cell.App {
		stepTime := func() time.Duration { return time.Duration(float64(stepWork) / s(time.Since(began))) }
		return appOf(cell.Plan{
			Rows: 1, Cols: stepperCells,
			New:  func(vnode.ID) cell.Cell { return &stepper{stepTime: stepTime} },
			Cost: func(vnode.ID) cell.Cost { return (&stepper{}).Cost() },
		})
	}
	simulate(t, appAt(full), func(_ *testing.T, c *cluster) {
		for i, s := range speeds {
			c.add(string(rune('a'+i)), apps(appAt(s)))
		}
		began = time.Now()
		report = c.start(options, stepAll).succeeds()
	})
	return report
}

func TestCellsFollowTheNodesSpeed(t *testing.T) {
	slowWhile := func(slow func(time.Duration) bool) speed {
		return func(at time.Duration) float64 {
			if slow(at) {
				return 0.25
			}
			return 1
		}
	}
	for name, tc := range map[string]struct {
		speeds []speed
		// ideal is the time if no node is ever idle.
		ideal time.Duration
		// fewest is the moves of a balancer that knows the speeds at once.
		fewest int
	}{
		"a slow node sheds work": {[]speed{full, slowWhile(func(time.Duration) bool { return true })}, stepperTime * 4 / 5, 12},
		"and takes it back":      {[]speed{full, slowWhile(func(at time.Duration) bool { return at < 4*time.Second })}, (stepperTime + 3*time.Second) / 2, 24},
		"a node slows down":      {[]speed{full, slowWhile(func(at time.Duration) bool { return at > 5*time.Second })}, 13 * time.Second, 12},
	} {
		t.Run(name, func(t *testing.T) {
			r := runChores(t, cell.Options{}, tc.speeds...)
			if r.Elapsed > tc.ideal*11/10 || r.Moves > 2*tc.fewest {
				t.Errorf("%v and %d moves, want about %v and %d", r.Elapsed, r.Moves, tc.ideal, tc.fewest)
			}
		})
	}
}

func TestNoiseMovesNextToNothing(t *testing.T) {
	var mu sync.Mutex
	rng := rand.New(rand.NewPCG(1, 0))
	noisy := func(time.Duration) float64 {
		mu.Lock()
		defer mu.Unlock()
		return 0.7 + 0.6*rng.Float64()
	}
	if r := runChores(t, cell.Options{}, noisy, noisy); r.Moves > 4 {
		t.Errorf("%d moves", r.Moves)
	}
}

func TestNoBalanceIgnoresSpeed(t *testing.T) {
	if r := runChores(t, cell.Options{NoBalance: true}, full, func(time.Duration) float64 { return 0.25 }); r.Moves > 0 {
		t.Errorf("%d moves", r.Moves)
	}
}
