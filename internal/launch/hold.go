package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// needs reports whether a node's tunnel is its way to the cluster, or this machine's.
func (l *Launch) needs(n *node) bool { return !n.Outlives || l.Seed == "" }

// Needed reports whether any tunnel is, and so the launcher should [Launch.Hold].
func (l *Launch) Needed() bool { return slices.ContainsFunc(l.running(), l.needs) }

// Hold keeps the tunnels until the nodes that need them have ended, or gently has.
// Then it has the nodes leave that cannot outlive the launcher, and waits for them
// until now ends. lost is told of each such node that has ended without a leave,
// or lost its tunnel; its calls may come at once.
//
// The tunnels that are not needed stay open too. They may carry all of the relay's
// links, and the nodes behind it would have no route until it had dialled anew.
func (l *Launch) Hold(gently, now context.Context, lost func(Node, error)) {
	each(l.running(), func(n *node) {
		if !l.needs(n) {
			return
		}
		s := n.session
		limit := now
		if n.Outlives {
			limit = gently
		} else {
			defer context.AfterFunc(gently, func() { _ = s.send(order{Do: leave}) })() // a failure ends the reports
		}
		select {
		case r, ok := <-s.reports:
			if s.close(); !ok {
				lost(n.Node, errors.New("the SSH connection has ended: "+cmp.Or(s.said.lines(1), s.ssh.Wait().String())))
			} else if r.Error != "" {
				lost(n.Node, errors.New(printable(r.Error)))
			}
		case <-limit.Done():
		}
	})
}

// Close ends every session. The nodes that were not released leave.
func (l *Launch) Close() { each(l.running(), func(n *node) { n.session.close() }) }
