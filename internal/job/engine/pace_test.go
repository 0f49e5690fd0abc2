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
	choreCells = 40
	choreSteps = 50
	choreStep  = 10 * time.Millisecond
	// choreTime is the job's time on one node at full speed.
	choreTime = choreCells * choreSteps * choreStep
)

// chore is a cell that works through its steps alone, at its node's pace.
type chore struct {
	done uint64
	pace func() time.Duration
}

func (c *chore) Handle(ctx cell.Context, msg cell.Message) error {
	time.Sleep(c.pace())
	if c.done++; c.done < choreSteps {
		ctx.Send(msg.To, 0, nil)
	}
	return nil
}

func (c *chore) Cost() cell.Cost { return cell.Cost{Bytes: mib, Work: float64(choreSteps - c.done)} }

func (c *chore) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, c.done), nil
}

func (c *chore) UnmarshalBinary(b []byte) error {
	c.done = binary.LittleEndian.Uint64(b)
	return nil
}

// speed gives a node's share of a full core, so long after the job's start.
type speed = func(time.Duration) float64

func full(time.Duration) float64 { return 1 }

// runChores runs the job on one node for each speed.
func runChores(t *testing.T, options cell.Options, speeds ...speed) (report cell.Report) {
	t.Helper()
	var began time.Time
	appAt := func(s speed) cell.App {
		pace := func() time.Duration { return time.Duration(float64(choreStep) / s(time.Since(began))) }
		return appOf(cell.Plan{
			Rows: 1, Cols: choreCells,
			New:  func(vnode.ID) cell.Cell { return &chore{pace: pace} },
			Cost: func(vnode.ID) cell.Cost { return (&chore{}).Cost() },
		})
	}
	simulate(t, appAt(full), func(_ *testing.T, c *cluster) {
		for i, s := range speeds {
			c.add(string(rune('a'+i)), apps(appAt(s)))
		}
		began = time.Now()
		report = c.start(options, func(ctx context.Context, job cell.Job) error {
			if err := job.Multicast(ctx, vnode.Range(0, choreCells), 0, nil); err != nil {
				return err
			}
			return job.Quiet(ctx)
		}).succeeds()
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
		"a slow node sheds work": {[]speed{full, slowWhile(func(time.Duration) bool { return true })}, choreTime * 4 / 5, 12},
		"and takes it back":      {[]speed{full, slowWhile(func(at time.Duration) bool { return at < 4*time.Second })}, (choreTime + 3*time.Second) / 2, 24},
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
