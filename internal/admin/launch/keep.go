package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// The pause before a try to launch on a host again doubles from the first to the
// last. There are no more tries after relaunchTimeout.
const (
	firstRelaunchPause = time.Second
	lastRelaunchPause  = 30 * time.Second
	relaunchTimeout    = 10 * time.Minute
)

var errTunnelLost = errors.New("the SSH connection has ended")

// needsTunnel reports whether a node's tunnel is the only way to the cluster, for the node
// or for this machine.
func (l *Launch) needsTunnel(n *node) bool { return !n.Outlives || l.Seed == "" }

// KeepTunnels waits until the nodes that need their tunnels have ended. If such a node
// ends with its SSH connection, a new one is launched. When gently ends, the nodes that
// cannot outlive the launcher are told to leave, and have until now ends to do so.
//
// It returns how many hosts are lost for good. notify may be called concurrently.
//
// The tunnels that are not needed stay open too. They may carry all of the relay's
// links, and the nodes behind it would have no route until it had dialled anew.
func (l *Launch) KeepTunnels(gently, now context.Context, notify func(n Node, message string)) (lost int) {
	var count atomic.Int32
	each(l.running(), func(n *node) {
		if !l.needsTunnel(n) {
			return
		}
		err := n.wait(gently, now)
		for errors.Is(err, errTunnelLost) && !n.Outlives && gently.Err() == nil {
			notify(n.Node, err.Error()+"; launching there again")
			if err = l.relaunch(gently, n); err == nil {
				notify(n.Node, "it is a member again")
				err = n.wait(gently, now)
			} else if gently.Err() != nil {
				err = errTunnelLost
			}
		}
		if err != nil {
			count.Add(1)
			notify(n.Node, err.Error())
		}
	})
	return int(count.Load())
}

// wait returns an error if the node ends without a leave, or loses its tunnel.
func (n *node) wait(gently, now context.Context) error {
	s, limit := n.session, gently
	if !n.Outlives {
		limit = now
		defer context.AfterFunc(gently, func() { s.agent.Send(request{Do: leave}) })()
	}
	// Closing the stream would end the tunnel, which has yet to carry the relay's goodbye.
	stop := context.AfterFunc(limit, func() { _ = s.agentConn.SetReadDeadline(time.Now()) })
	r, err := s.agent.Receive()
	if !stop() {
		return nil
	}
	if s.close(); err != nil {
		return fmt.Errorf("%w: %s", errTunnelLost, cmp.Or(lastLines(&s.output, 1), s.ssh.Wait().String()))
	} else if r.Error != "" {
		return errors.New(printable(r.Error))
	}
	return nil
}

// relaunch starts a new node in the place of one that has lost its connection. The
// cluster gives a silent node up within seconds, so there is nothing to resume.
func (l *Launch) relaunch(ctx context.Context, n *node) (err error) {
	began := time.Now()
	for pause := firstRelaunchPause; ; pause = min(2*pause, lastRelaunchPause) {
		if err := cond.Sleep(ctx, pause); err != nil {
			return err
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
		} else if time.Since(began) > relaunchTimeout {
			return fmt.Errorf("given up after %v: %w", relaunchTimeout, err)
		}
	}
}

// Close ends every session. The nodes that were not released leave.
func (l *Launch) Close() { each(l.running(), func(n *node) { n.session.close() }) }
