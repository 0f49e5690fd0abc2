package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// transitWait is the time between polls that find only messages under way.
const transitWait = 2 * time.Millisecond

// input is the driver's account of what it has sent to the cells.
type input struct {
	sent      int64 // messages, once for each destination
	unhandled int64 // their cost, less what the workers have reported done
}

// job is the [cell.Job] of a driver.
type job struct {
	*driver
	began time.Time

	// sending and receiving are locks that a context can give up on.
	sending chan struct{}
	next    map[vnode.ID]uint32
	buf     []byte

	receiving chan struct{}
	lanes     map[vnode.ID]*lane
	current   *lane // the only one that may have letters in order
}

func newJob(d *driver) *job {
	return &job{
		driver: d, began: time.Now(),
		sending: make(chan struct{}, 1), next: map[vnode.ID]uint32{},
		receiving: make(chan struct{}, 1), lanes: map[vnode.ID]*lane{}, current: &lane{},
	}
}

// during runs f, with lock held unless it is nil, under a context that also ends
// with the job. If the job has failed, that is the error.
func (j *job) during(ctx context.Context, lock chan struct{}, f func(context.Context) error) (err error) {
	defer func() {
		if cause := context.Cause(j.ctx); err != nil && cause != nil {
			err = cause
		}
	}()
	if ctx != j.ctx {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(j.ctx, cancel)()
	}
	if lock != nil {
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return f(ctx)
}

func (j *job) Elapsed() time.Duration { return time.Since(j.began) }

func (j *job) Send(ctx context.Context, to vnode.ID, tag int, data []byte) error {
	if !j.layout.cells.Contains(to) {
		return j.layout.noSuchCell(to)
	}
	return j.Multicast(ctx, vnode.Of(to), tag, data)
}

func (j *job) Multicast(ctx context.Context, to vnode.Set, tag int, data []byte) error {
	if err := cmp.Or(j.layout.checkTargets(to), checkSize(data)); err != nil || to.Empty() {
		return err
	}
	return j.during(ctx, j.sending, func(ctx context.Context) error {
		j.mu.Lock()
		err := j.changed.Until(ctx, &j.mu, func() bool { return j.input.unhandled < j.layout.inputCredit })
		j.mu.Unlock()
		if err != nil {
			return err
		}
		e := envelope{parcel: &parcel{from: cell.Driver, tag: tag, data: data}}
		for id := range to.All() {
			e.targets = append(e.targets, target{id, j.next[id]})
		}
		j.buf = e.appendTo(j.buf[:0])
		if err := j.space.Multicast(ctx, to, tagData, j.buf); err != nil {
			return err
		}
		// Only a message that was sent uses up its numbers.
		for _, t := range e.targets {
			j.next[t.to]++
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.input.sent += int64(len(e.targets))
		j.input.unhandled += int64(len(e.targets)) * inputCost(data)
		return nil
	})
}

func (j *job) Recv(ctx context.Context) (out cell.Message, err error) {
	err = j.during(ctx, j.receiving, func(ctx context.Context) error {
		for len(j.current.queue) == 0 {
			msg, err := j.space.Recv(ctx, tagOutput)
			if err != nil {
				return err
			}
			p, t, err := openEnvelope(msg.Data, cell.Driver)
			if err != nil {
				return err
			}
			if j.lanes[p.from] == nil {
				j.lanes[p.from] = &lane{}
			}
			j.current = j.lanes[p.from]
			j.current.add(letter{parcel: &p, target: t})
		}
		out = j.current.pop().message()
		return nil
	})
	return out, err
}

// Quiet polls the workers, who answer when they are idle. One wave is not
// proof, since a message can slip from a worker that has yet to answer to one
// that has. Two with the same totals are, if no cell has moved meanwhile.
func (j *job) Quiet(ctx context.Context) error {
	return j.during(ctx, nil, func(ctx context.Context) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		var last tally
		lastRounds := -1
		for {
			if err := j.changed.Until(ctx, &j.mu, func() bool { return j.rounds%2 == 0 }); err != nil {
				return err
			}
			rounds := j.rounds
			sum, err := j.wave(ctx, orderPoll)
			// A worker's failure ends a wave too.
			if err := cmp.Or(err, j.ctx.Err()); err != nil {
				return err
			}
			switch {
			case sum != last || lastRounds != j.rounds:
				last, lastRounds = sum, rounds
			case sum.Sent != sum.Handled+sum.Queued:
				// All are idle and answer at once, while messages are under way.
				if err := j.pause(ctx, transitWait); err != nil {
					return err
				}
			case sum.Queued > 0:
				return fmt.Errorf("the job is stuck: nothing runs, and the cells put off %d message(s) for later", sum.Queued)
			default:
				return nil
			}
		}
	})
}
