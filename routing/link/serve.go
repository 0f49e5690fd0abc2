package link

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// acceptPause is the rest after a failed accept, such as for lack of descriptors.
const acceptPause = 100 * time.Millisecond

// caller is an incoming connection that is not a link yet. Its methods close it
// if they fail, or if their context ends first.
type caller interface {
	remote() netip.AddrPort
	// speak waits for the first sign of a handshake, and spends no memory on one.
	speak(context.Context) error
	shake(context.Context) (*Conn, error)
}

// door lets in the links of one kind. Callers that have said nothing have a lobby
// of their own, so that no number of them pushes out a handshake.
type door struct {
	transport
	sharing         sharing
	log             *slog.Logger
	silent, shaking *Lobby
	// Anybody can cause these, so they are logged once a minute.
	failures, refusals rate.Sometimes
}

func newDoor(t transport, s sharing, log *slog.Logger) *door {
	return &door{
		transport: t, sharing: s, log: log,
		silent:   NewLobby("silent connections", log),
		shaking:  NewLobby("unfinished handshakes", log),
		failures: rate.Sometimes{Interval: time.Minute},
		refusals: rate.Sometimes{Interval: time.Minute},
	}
}

// Serve accepts links until ctx ends, and calls handle with each in a goroutine
// of its own. handle owns the link. Serve returns when all calls have returned.
func (e *Endpoint) Serve(ctx context.Context, handle func(*Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, t := range e.transports {
		wg.Go(func() { newDoor(t, e.sharing, e.log).serve(ctx, handle) })
	}
}

func (d *door) serve(ctx context.Context, handle func(*Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for ctx.Err() == nil {
		c, err := d.accept(ctx)
		if err != nil {
			select {
			case <-time.After(acceptPause):
				d.failures.Do(func() { d.log.Warn("cannot accept connections, and trying on", "kind", d.kind(), "why", err) })
			case <-ctx.Done():
			}
			continue
		}
		visit, dismiss := context.WithTimeout(ctx, handshakeTimeout)
		leave := d.silent.Enter(dismiss)
		wg.Go(func() {
			err := c.speak(visit)
			leave()
			var conn *Conn
			if err == nil {
				conn = d.admit(visit, dismiss, c)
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
func (d *door) admit(visit context.Context, dismiss context.CancelFunc, c caller) *Conn {
	defer d.shaking.Enter(dismiss)()
	conn, err := c.shake(visit)
	if err != nil {
		// No warning: nodes of other clusters may try this address among many.
		d.refusals.Do(func() { d.log.Info("a handshake failed", "from", c.remote(), "why", err) })
		return nil
	}
	pipe, err := conn.awaitGreeting(visit, d.sharing)
	if err != nil {
		return nil // most likely it has lost the dialler's race
	}
	switch conn.Purpose {
	case Probe, observe:
		conn.answerProbe(visit)
		return nil
	case Member:
		conn.settle(pipe)
	default:
	}
	return conn
}
