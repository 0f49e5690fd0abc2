package rank

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/internal/state"
)

// The tags of a rank's cell.
const (
	tagRun     = iota // start, or go on after a yield
	tagMessage        // from another rank
	tagQuery          // the driver asks how the rank has ended

	// To the driver:
	tagPrint
	tagLongLog
	tagResult           // has the result
	tagResultUnsafe     // the same, of a rank that had no safepoint
	tagBlocked          // says where the rank waits
	tagMissedCollective // says what the rank lacks for a collective or a write of another's
	tagManyStates       // has the line of a safepoint that lacks one around it
)

// maxListed bounds the ranks that the error of a deadlock names.
const maxListed = 64

// Program is a function that runs as ranks. P is its parameters, and R the result of each rank.
type Program[P, R any] struct {
	name   string
	main   func(*Comm, P) (R, error)
	params state.Value[jobParams[P]]
	result state.Value[R]
}

type jobParams[P any] struct {
	Ranks, Cols int
	Memory      int64
	Params      P
}

// New returns a program under a name that is the same on all nodes. An error or a panic
// of any rank fails the job.
//
// P and R travel as in [cell.Auto]. New panics if one cannot, as a func or a channel cannot.
// The slices of a result arrive as those of [SendValue] do.
func New[P, R any](name string, main func(world *Comm, params P) (R, error)) *Program[P, R] {
	params, errParams := state.ValueOf[jobParams[P]]()
	result, errResult := state.ValueOf[R]()
	if err := errors.Join(errParams, errResult); err != nil {
		panic(fmt.Sprintf("rank.New(%q): %v", name, err))
	}
	return &Program[P, R]{name, main, params, result.Clipped()}
}

// App returns what a node must have among its Apps to run the program's ranks.
func (p *Program[P, R]) App() cell.App {
	return cell.App{Name: p.name, Plan: func(data []byte) (cell.Plan, error) {
		job, err := p.params.Decode(data)
		if err != nil {
			return cell.Plan{}, err
		}
		main := func(world *Comm) ([]byte, error) {
			own, err := p.params.Decode(data) // each rank may change its copy
			if err != nil {
				return nil, err
			}
			result, err := p.main(world, own.Params)
			if err != nil {
				return nil, err
			}
			return p.result.Encode(result)
		}
		shared := &program{main: main, size: job.Ranks, memory: job.Memory}
		return cell.Plan{
			Rows: job.Ranks / job.Cols, Cols: job.Cols, Timed: true, Unit: "%",
			New: func(id vnode.ID) cell.Cell { return newProcess(shared, int(id)) },
			Cost: func(vnode.ID) cell.Cost {
				return cell.Cost{Bytes: job.Memory + stackBytes, Work: 100 / float64(job.Ranks)}
			},
		}, nil
	}}
}

// Options are the choices of one run. The zero value has the defaults.
type Options struct {
	// Cols says that the ranks form a grid of so many columns, row by row, whose neighbours are
	// to stay together. It must divide their number. By default, runs of ranks stay together.
	Cols int
	// Memory is the bytes that each rank needs, so that a job that does not fit waits or is
	// refused at its start. Beyond that, the runtime counts a rank's state, snapshot and messages.
	Memory int64
	// Stdout gets the text of [Comm.Printf], and Stderr the runtime's notes. The defaults are the process's.
	Stdout, Stderr io.Writer
	cell.Options
}

// Run runs so many ranks, with this node as the job's driver. It returns each one's result.
func (p *Program[P, R]) Run(ctx context.Context, cluster cell.Cluster, ranks int, params P, opts Options) ([]R, error) {
	switch {
	case ranks < 1 || ranks > cell.MaxCells:
		return nil, fmt.Errorf("a job has 1 to %d ranks, not %d", cell.MaxCells, ranks)
	case opts.Cols == 0:
		opts.Cols = ranks
	case opts.Cols < 0 || ranks%opts.Cols != 0:
		return nil, fmt.Errorf("%d ranks do not form a grid of %d columns", ranks, opts.Cols)
	}
	data, err := p.params.Encode(jobParams[P]{ranks, opts.Cols, max(opts.Memory, 0), params})
	if err != nil {
		return nil, err
	}
	d := &driver{stdout: opts.Stdout, stderr: opts.Stderr, ends: make([]cell.Message, ranks)}
	if d.stdout == nil {
		d.stdout = os.Stdout
	}
	if d.stderr == nil {
		d.stderr = os.Stderr
	}
	if _, err := cluster.Run(ctx, cell.Spec{App: p.App(), Params: data, Drive: d.drive, Options: opts.Options}); err != nil {
		return nil, err
	}
	results := make([]R, ranks)
	for i, end := range d.ends {
		if results[i], err = p.result.Decode(end.Data); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// driver starts the ranks and waits until none can go on. Each has then returned, or waits for ever.
type driver struct {
	stdout, stderr io.Writer
	// ends has each rank's answer to the query.
	ends   []cell.Message
	warned bool
}

func (d *driver) drive(ctx context.Context, job cell.Job) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer cancel(nil)
	feeding.Go(func() {
		all := vnode.Range(0, vnode.ID(len(d.ends)))
		err := job.Multicast(ctx, all, tagRun, nil)
		if err == nil {
			err = job.Quiet(ctx)
		}
		if err == nil {
			err = job.Multicast(ctx, all, tagQuery, nil)
		}
		if err != nil {
			cancel(err)
		}
	})
	for left := len(d.ends); left > 0; {
		switch msg, err := job.Recv(ctx); {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case msg.Tag == tagPrint:
			if _, err := d.stdout.Write(msg.Data); err != nil {
				return err
			}
		case msg.Tag == tagLongLog:
			d.warn(fmt.Sprintf("rank %d has had no safepoint yet. %s", msg.From, withoutSafepoint))
		case msg.Tag == tagManyStates:
			d.warn(fmt.Sprintf("rank %d has begun the loop at %s %d times, and keeps a snapshot of each. "+
				"A safepoint in the loop around it would free them", msg.From, msg.Data, manyStates))
		default:
			d.ends[msg.From], left = msg, left-1
		}
	}
	return d.verdict()
}

const withoutSafepoint = "Until one, a rank keeps every message that it receives, and does all its work again when it moves or is restored"

func (d *driver) warn(what string) {
	if !d.warned {
		d.warned = true
		fmt.Fprintf(d.stderr, "phx: %s. See rank.Safepoint.\n", what)
	}
}

func (d *driver) verdict() error {
	var blocked, missed []string
	for id, end := range d.ends {
		switch end.Tag {
		case tagBlocked:
			blocked = append(blocked, string(end.Data))
		case tagMissedCollective:
			missed = append(missed, fmt.Sprintf("rank %d has returned without %s", id, end.Data))
		}
	}
	listed := slices.Concat(missed, blocked)
	if len(listed) > maxListed {
		listed = append(listed[:maxListed], fmt.Sprintf("and %d more", len(listed)-maxListed))
	}
	switch lines := strings.Join(listed, "\n  "); {
	case len(blocked) > 0:
		return fmt.Errorf("%w: %d of %d ranks wait for ever, and the rest have returned:\n  %s", ErrDeadlock, len(blocked), len(d.ends), lines)
	case len(missed) > 0:
		return fmt.Errorf("the ranks' calls do not match:\n  %s", lines)
	case !slices.ContainsFunc(d.ends, func(end cell.Message) bool { return end.Tag == tagResult }):
		d.warn("the program has no safepoint. " + withoutSafepoint)
	}
	return nil
}

// ErrDeadlock reports that ranks wait for messages that nobody is going to send.
var ErrDeadlock = errors.New("deadlock")
