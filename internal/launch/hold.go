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

// Hold closes the tunnels that are not needed, and keeps the rest until their
// nodes have ended, or gently has. Then it has the nodes leave that cannot outlive
// the launcher, and waits for them until now ends. lost is told of each node
// whose end or loss was not a leave; its calls may come at once.
func (l *Launch) Hold(gently, now context.Context, lost func(Node, error)) {
	each(l.running(), func(n *node) {
		s := n.session
		defer s.close()
		if !l.needs(n) {
			return
		}
		limit := now
		if n.Outlives {
			limit = gently
		} else {
			defer context.AfterFunc(gently, func() { _ = s.send(order{Do: leave}) })() // a failure ends the reports
		}
		select {
		case r, ok := <-s.reports:
			if !ok {
				s.close()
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
