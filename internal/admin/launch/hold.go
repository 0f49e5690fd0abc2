package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// The pause before a try to launch on a host again doubles from the first to the
// last. There are no more tries after relaunchPatience.
const (
	firstRelaunchPause = time.Second
	lastRelaunchPause  = 30 * time.Second
	relaunchPatience   = 10 * time.Minute
)

var errTunnelLost = errors.New("the SSH connection has ended")

// needs reports whether a node's tunnel is its way to the cluster, or this machine's.
func (l *Launch) needs(n *node) bool { return !n.Outlives || l.Seed == "" }

// Needed reports whether any tunnel is, and so the launcher should [Launch.Hold].
func (l *Launch) Needed() bool { return slices.ContainsFunc(l.running(), l.needs) }

// Hold keeps the tunnels until the nodes that need them have ended, or gently has.
// Then it has the nodes leave that cannot outlive the launcher, and waits for them
// until now ends. Such a node also ends with its connection, and is then replaced.
//
// It returns how many hosts it has lost for good. tell gets the news of each, and
// its calls may come at once.
//
// The tunnels that are not needed stay open too. They may carry all of the relay's
// links, and the nodes behind it would have no route until it had dialled anew.
func (l *Launch) Hold(gently, now context.Context, tell func(n Node, news string)) (lost int) {
	var count atomic.Int32
	each(l.running(), func(n *node) {
		if !l.needs(n) {
			return
		}
		err := n.hold(gently, now)
		for errors.Is(err, errTunnelLost) && !n.Outlives && gently.Err() == nil {
			tell(n.Node, err.Error()+"; launching there again")
			if err = l.relaunch(gently, n); err == nil {
				tell(n.Node, "it is a member again")
				err = n.hold(gently, now)
			} else if gently.Err() != nil {
				err = errTunnelLost
			}
		}
		if err != nil {
			count.Add(1)
			tell(n.Node, err.Error())
		}
	})
	return int(count.Load())
}

// hold returns an error if the node has ended without a leave, or lost its tunnel.
func (n *node) hold(gently, now context.Context) error {
	s, limit := n.session, gently
	if !n.Outlives {
		limit = now
		defer context.AfterFunc(gently, func() { _ = s.send(order{Do: leave}) })() // a failure ends the reports
	}
	select {
	case r, ok := <-s.reports:
		if s.close(); !ok {
			return fmt.Errorf("%w: %s", errTunnelLost, cmp.Or(s.said.lines(1), s.ssh.Wait().String()))
		} else if r.Error != "" {
			return errors.New(printable(r.Error))
		}
	case <-limit.Done():
	}
	return nil
}

// relaunch starts a new node in the place of one that has lost its connection. The
// cluster gives a silent node up within seconds, so there is nothing to resume.
func (l *Launch) relaunch(ctx context.Context, n *node) (err error) {
	began := time.Now()
	for pause := firstRelaunchPause; ; pause = min(2*pause, lastRelaunchPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		var args []string
		if l.cfg.Lifetime > 0 {
			left := l.cfg.Lifetime - time.Since(n.joined)
			if left <= 0 {
				return errors.New("its --lifetime has ended")
			}
			args = []string{"--lifetime", left.String()}
		}
		l.slots <- struct{}{}
		_, err = l.start(ctx, n, args...)
		<-l.slots
		if err == nil {
			return nil
		} else if time.Since(began) > relaunchPatience {
			return fmt.Errorf("given up after %v: %w", relaunchPatience, err)
		}
	}
}

// Close ends every session. The nodes that were not released leave.
func (l *Launch) Close() { each(l.running(), func(n *node) { n.session.close() }) }
