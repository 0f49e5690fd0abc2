// Package benchmark measures messages between two processes of a space, and between their
// cells and windows, through the public calls. One process calls [Measure], and the other [Serve].
package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/vnode"
)

// The server answers pings, and drops the rest.
const (
	tagPing, tagData = 0, 1

	// The pings beside a stream go to otherID, and all else to a process's own address.
	// A message for an ID can outlive both processes, so the one that stays sweeps it up.
	otherID vnode.ID = 0

	pingBytes, smallBytes, largeBytes = 8, 64, 1 << 20

	// A measurement is first run for this fraction of its time, and that is not counted.
	warmUpDivisor = 10
)

var errAlone = errors.New("the other process has gone")

// Figures is what [Measure] finds.
type Figures struct {
	// RTTMicros is the mean round trip of 8 bytes.
	RTTMicros float64 `json:"rtt_us"`
	// MBPerSecond is a stream of 1 MiB messages, in millions of bytes.
	MBPerSecond float64 `json:"mb_per_s"`
	// MessagesPerSecond is a stream of 64-byte messages.
	MessagesPerSecond float64 `json:"msgs_per_s"`
	// These are round trips of 8 bytes while 1 MiB messages stream to another ID.
	BusyP50Micros float64 `json:"busy_p50_us"`
	BusyP99Micros float64 `json:"busy_p99_us"`
	// CellRTTMicros is the mean round trip of 8 bytes between cells of the two processes.
	CellRTTMicros float64 `json:"cell_rtt_us"`
	// LocalCellMicros is the time for one such message between cells of one process.
	LocalCellMicros float64 `json:"cell_local_us"`
	// PutRTTMicros is the mean round trip of an 8-byte Put to a rank that waits for it, and of its answer.
	PutRTTMicros float64 `json:"put_rtt_us"`
	// PutMBPerSecond is a stream of 1 MiB Puts.
	PutMBPerSecond float64 `json:"put_mb_per_s"`
}

// Serve answers the process that has opened the space before, until either goes.
func Serve(ctx context.Context, space *vnode.Space) error {
	if err := space.Assume(ctx, vnode.Of(otherID)); err != nil {
		return err
	}
	err := whileServed(ctx, space, space.Self(), func(ctx context.Context) error {
		for buf := make([]byte, largeBytes); ; {
			m, err := space.RecvInto(ctx, vnode.Match{}, buf)
			if err == nil && m.Tag == tagPing {
				err = space.Send(ctx, m.From, tagPing, m.Data)
			}
			if err != nil && !errors.Is(err, vnode.ErrGone) {
				return err
			}
		}
	})
	if errors.Is(err, errAlone) {
		return sweep(ctx, space)
	}
	return err
}

// sweep reads what is left for otherID, as soon as this process can hold that.
func sweep(ctx context.Context, space *vnode.Space) error {
	other := vnode.Of(otherID)
	for _, err := range space.Watch(ctx) {
		if err == nil && !space.Held().Contains(otherID) {
			err = space.Assume(ctx, other)
		}
		if err == nil {
			break
		} else if !errors.Is(err, vnode.ErrHeld) {
			return err
		}
	}
	// This message marks the end, since it cannot overtake the process's own pings.
	err := space.Send(ctx, otherID, tagData, nil)
	for m := (vnode.Message{}); err == nil && m.Tag != tagData; {
		m, err = space.RecvMatch(ctx, vnode.Match{To: other})
	}
	return err
}

// whileServed runs work, and cancels it when the server begins to leave or either process has gone.
func whileServed(ctx context.Context, space *vnode.Space, server vnode.ID, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for e := range space.Watch(ctx) {
			if ctx.Err() == nil && (len(e.Processes) < 2 || e.Kind == vnode.Leaving && e.Process.Self == server) {
				return errAlone
			}
		}
		return nil
	})
	group.Go(func() error {
		defer cancel()
		return work(ctx)
	})
	return group.Wait()
}

// Measure takes about the given time for each of its eight measurements. It waits
// for the server to join the space.
func Measure(ctx context.Context, space *vnode.Space, run RunOn, each time.Duration) (f Figures, err error) {
	m := meter{space: space, run: run, ping: make([]byte, pingBytes), pong: vnode.Match{Tags: []int{tagPing}}}
	for e, err := range space.Watch(ctx) {
		if err != nil {
			return f, fmt.Errorf("the other process has not come: %w", err)
		}
		if len(e.Processes) > 1 {
			m.server = e.Processes[1].Self
			break
		}
	}
	err = whileServed(ctx, space, m.server, func(ctx context.Context) error {
		f, err = m.all(ctx, each)
		return err
	})
	if errors.Is(err, errAlone) || errors.Is(err, vnode.ErrGone) {
		err = errors.Join(errAlone, sweep(ctx, space))
	}
	return f, err
}

type meter struct {
	space  *vnode.Space
	run    RunOn
	server vnode.ID
	ping   []byte
	pong   vnode.Match
}

func (m *meter) all(ctx context.Context, each time.Duration) (f Figures, err error) {
	ping := func() error { return m.roundTrip(ctx, m.server) }
	if _, err := repeat(each/warmUpDivisor, ping); err != nil {
		return f, err
	}
	start := time.Now()
	trips, err := repeat(each, ping)
	if err != nil {
		return f, err
	}
	f.RTTMicros = micros(time.Since(start)) / float64(trips)

	large, err := m.stream(ctx, largeBytes, each)
	if err != nil {
		return f, err
	}
	f.MBPerSecond = large * largeBytes / 1e6
	if f.MessagesPerSecond, err = m.stream(ctx, smallBytes, each); err != nil {
		return f, err
	}

	busy, err := m.besideBulk(ctx, each)
	if err != nil {
		return f, err
	}
	slices.Sort(busy)
	f.BusyP50Micros, f.BusyP99Micros = micros(busy[len(busy)/2]), micros(busy[len(busy)*99/100])

	if f.CellRTTMicros, err = cellRoundTrip(ctx, m.run, 2, each); err != nil {
		return f, err
	}
	local, err := cellRoundTrip(ctx, m.run, 1, each)
	if f.LocalCellMicros = local / 2; err != nil {
		return f, err
	}
	trip, err := timePuts(ctx, m.run, puts{each: each})
	if f.PutRTTMicros = trip * 1e6; err != nil {
		return f, err
	}
	put, err := timePuts(ctx, m.run, puts{stream: true, each: each})
	f.PutMBPerSecond = largeBytes / put / 1e6
	return f, err
}

func (m *meter) roundTrip(ctx context.Context, to vnode.ID) error {
	if err := m.space.Send(ctx, to, tagPing, m.ping); err != nil {
		return err
	}
	_, err := m.space.RecvInto(ctx, m.pong, m.ping)
	return err
}

// stream returns the messages a second, until the last has been received.
func (m *meter) stream(ctx context.Context, size int, d time.Duration) (rate float64, err error) {
	data := filled(size)
	for _, d := range []time.Duration{d / warmUpDivisor, d} {
		start := time.Now()
		sent, err := repeat(d, func() error { return m.space.Send(ctx, m.server, tagData, data) })
		if err == nil {
			err = m.roundTrip(ctx, m.server)
		}
		if err != nil {
			return 0, err
		}
		rate = float64(sent) / time.Since(start).Seconds()
	}
	return rate, nil
}

// besideBulk makes a round trip whenever the stream has sent a message, and at least one.
// Back to back, most round trips would be made while the stream is blocked.
func (m *meter) besideBulk(ctx context.Context, d time.Duration) (trips []time.Duration, err error) {
	var bulk errgroup.Group
	moved := make(chan struct{}, 1)
	bulk.Go(func() error {
		defer close(moved)
		data := filled(largeBytes)
		_, err := repeat(d, func() error {
			select {
			case moved <- struct{}{}:
			default:
			}
			return m.space.Send(ctx, m.server, tagData, data)
		})
		return err
	})
	for range moved {
		start := time.Now()
		if err = m.roundTrip(ctx, otherID); err != nil {
			break
		}
		trips = append(trips, time.Since(start))
	}
	return trips, cmp.Or(bulk.Wait(), err)
}

// filled returns bytes that have been written. Untouched memory would all be one page.
func filled(size int) []byte { return slices.Repeat([]byte{1}, size) }

// repeat calls f for about d, and returns how often. It reads the clock seldom, as
// that takes a good part of the time of a small message.
func repeat(d time.Duration, f func() error) (calls int, err error) {
	for start := time.Now(); calls == 0 || time.Since(start) < d; {
		for range min(1+calls/16, 1024) {
			if err := f(); err != nil {
				return calls, err
			}
			calls++
		}
	}
	return calls, nil
}

func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }
