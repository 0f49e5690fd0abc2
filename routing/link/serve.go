package link

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/internal/cond"
)

// acceptPause is the rest after a failed accept, such as for lack of descriptors.
const acceptPause = 100 * time.Millisecond

// incoming is an incoming connection that is not a link yet. Its functions close it
// if they fail, or if their context ends first.
type incoming struct {
	remote netip.AddrPort
	// awaitFirstByte spends no memory on a handshake that may never begin.
	awaitFirstByte func(context.Context) error
	handshake      func(context.Context) (*Conn, error)
}

// acceptor accepts the links of one kind. Connections that have sent nothing are
// limited apart from the handshakes, so that no number of them pushes one of those out.
type acceptor struct {
	transport
	shmPolicy           shmPolicy
	log                 *slog.Logger
	silent, handshaking *Pending
	// Anybody can cause these, so they are logged once a minute.
	failures, refusals rate.Sometimes
}

// Serve accepts links until ctx ends, and calls handle with each in a goroutine
// of its own. handle owns the link. Serve returns when all calls have returned.
func (e *Endpoint) Serve(ctx context.Context, handle func(*Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, t := range e.transports {
		d := &acceptor{
			transport: t, shmPolicy: e.shmPolicy, log: e.log,
			silent:      NewPending("silent connections", e.log),
			handshaking: NewPending("unfinished handshakes", e.log),
			failures:    rate.Sometimes{Interval: time.Minute},
			refusals:    rate.Sometimes{Interval: time.Minute},
		}
		wg.Go(func() { d.serve(ctx, handle) })
	}
}

func (d *acceptor) serve(ctx context.Context, handle func(*Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for ctx.Err() == nil {
		c, err := d.accept(ctx)
		if err != nil {
			if cond.Sleep(ctx, acceptPause) == nil {
				d.failures.Do(func() { d.log.Warn("cannot accept connections, and trying on", "kind", d.kind(), "why", err) })
			}
			continue
		}
		setup, dismiss := context.WithTimeout(ctx, handshakeTimeout)
		leave := d.silent.Add(dismiss)
		wg.Go(func() {
			err := c.awaitFirstByte(setup)
			leave()
			var conn *Conn
			if err == nil {
				conn = d.admit(setup, dismiss, c)
			}
			dismiss()
			if conn != nil {
				handle(conn)
			}
		})
	}
}

// admit returns nil, with the connection closed, unless it gives a link for the
// layers above.
func (d *acceptor) admit(setup context.Context, dismiss context.CancelFunc, c incoming) *Conn {
	defer d.handshaking.Add(dismiss)()
	conn, err := c.handshake(setup)
	if err != nil {
		// No warning: nodes of other clusters may try this address among many.
		d.refusals.Do(func() { d.log.Info("a handshake failed", "from", c.remote, "why", err) })
		return nil
	}
	pipe, err := conn.awaitGreeting(setup, d.shmPolicy)
	if err != nil {
		return nil // most likely it has lost the dialler's race
	}
	switch conn.Purpose {
	case Probe, observe:
		conn.answerProbe(setup)
		return nil
	case Member:
		conn.upgrade(pipe)
	default:
	}
	return conn
}
