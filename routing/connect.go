package routing

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// maxAttempts bounds the attempts that run at once, and separately the dials
	// that others have asked for.
	maxAttempts = 64
	// directLead is how long a plain dial has before the other ways are tried.
	directLead = 500 * time.Millisecond
	// callBackWait is how long the other end has to get through to us.
	callBackWait = 3 * time.Second
)

// attempt is one try at a link, by every means: this node dials; the other is
// asked, over the routed path, to dial back; and the two punch (punch.go).
type attempt struct {
	// ended is closed when there is a link, whoever dialled it, or the attempt has failed.
	ended chan struct{}
	// urgent lets it start although maxAttempts are running. The backbone bounds its own attempts.
	urgent wakeup
	// forBackbone is set if the backbone waits for the outcome, and shortcut if
	// traffic does.
	forBackbone, shortcut bool
}

// connect returns the attempt at a link to t, and starts one if need be.
func (o *Overlay) connect(t *target) *attempt {
	if t.attempt == nil {
		a := &attempt{ended: make(chan struct{}), urgent: newWakeup()}
		t.attempt = a
		o.spawn(func() {
			select {
			case o.attempts <- struct{}{}:
				defer func() { <-o.attempts }()
			case <-a.urgent:
			case <-o.life.Done():
				return
			}
			askedPeer := o.try(t, a)
			o.mu.Lock()
			defer o.mu.Unlock()
			o.giveUp(t, a, askedPeer)
		})
	}
	return t.attempt
}

// try runs an attempt, and reports whether the other end could be asked to dial back.
func (o *Overlay) try(t *target, a *attempt) (askedPeer bool) {
	o.mu.Lock()
	addrs, wanted, need := t.candidates(), t.attempt == a, link.Optional
	if a.shortcut {
		need = link.Wanted
	}
	o.mu.Unlock()
	if !wanted {
		return false
	}
	dialled := make(chan struct{})
	o.running.Go(func() {
		defer close(dialled)
		o.dial(t.id, "", addrs, need, false)
	})
	// On loopback, slow means busy, and more handshakes would not help.
	lead := time.After(directLead)
	if len(addrs) > 0 && !slices.ContainsFunc(addrs, notLoopback) {
		lead = nil
	}
	select {
	case <-dialled:
	case <-lead:
	case <-a.ended:
	}

	if askedPeer = o.underWay(t, a) && callMe.Send(o.rpc, t.id, o.endpoint.Contact()); askedPeer {
		o.proposePunch(t, a)
		select {
		case <-a.ended:
		case <-time.After(callBackWait):
		case <-o.life.Done():
		}
	}
	select {
	case <-dialled:
	case <-a.ended:
	}
	return askedPeer
}

func (o *Overlay) underWay(t *target, a *attempt) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return t.attempt == a
}

func notLoopback(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err != nil || !parsed.Addr().IsLoopback()
}

// dial adopts the link that it gets, over one kind or, for "", any. It is never
// cut short by a link from the other side: that side may have adopted this one.
func (o *Overlay) dial(id peer.ID, kind link.Kind, addrs []string, need link.Need, asked bool) {
	conn, err := o.endpoint.DialMember(o.life, kind, id, addrs, need)
	if err != nil {
		o.log.Debug("dial failed", "peer", id.Short(), "why", err)
		if link.Refused(err) {
			o.noteRefusal(id)
		}
		return
	}
	o.adopt(conn, asked)
}

// noteReset is for a link that ends, unless this node has closed it.
func (o *Overlay) noteReset(n *neighbour) {
	if t := o.targets[n.id]; t != nil && !n.down {
		o.advance()
		t.resetUntil = o.now + ResetMemory
	}
}

func (o *Overlay) noteRefusal(id peer.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if t := o.targets[id]; t != nil && o.now < t.resetUntil {
		t.refusedUntil = t.resetUntil
		o.markChanged(id)
	}
}

// linked ends the attempt at a node that now has a link.
func (o *Overlay) linked(n *neighbour) {
	t := o.target(n.id)
	if n.conn.Dialled {
		t.reached = n.conn.Remote
	}
	t.failure, t.rest = backoff{}, backoff{}
	t.silentUntil, t.resetUntil, t.refusedUntil = 0, 0, 0
	if a := t.attempt; a != nil {
		n.expected = n.expected || a.shortcut
		close(a.ended)
		t.attempt = nil
	}
	o.progress.Raise()
}

func (o *Overlay) giveUp(t *target, a *attempt, askedPeer bool) {
	if t.attempt != a {
		return
	}
	close(a.ended)
	t.attempt = nil
	if askedPeer {
		t.failure.extend(o.now, lastBackoff)
	}
	if a.forBackbone {
		o.tickSoon()
		o.backbone.DialFailed(t.id)
		o.followRoutes()
	}
}

// callMe asks a node that could not be dialled to dial back.
var callMe = rpc.Notice[link.Contact]{Name: "call me", Datagram: true}

func (o *Overlay) callBack(from peer.ID, c link.Contact) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.hasEnded(from) {
		return
	}
	t := o.target(from)
	t.addrs = c.Candidates() // they are newer than gossip's
	addrs := t.candidates()
	o.dialOnRequest(t, &t.calling, func() { o.dial(t.id, "", addrs, link.Optional, true) })
}

// dialOnRequest runs f, a dial that another node has asked for, unless there is a link
// already, such a dial is under way, or too many are.
func (o *Overlay) dialOnRequest(t *target, underWay *bool, f func()) {
	if *underWay || o.neighbours[t.id] != nil || o.requestedDials == maxAttempts || o.stage >= departed {
		return
	}
	*underWay = true
	o.tickSoon()
	o.requestedDials++
	o.spawn(func() {
		f()
		o.mu.Lock()
		defer o.mu.Unlock()
		*underWay = false
		o.requestedDials--
	})
}

// link reports whether there is a link to id, after an attempt if none has
// failed within the back-off, which counts for at most memory.
func (o *Overlay) link(ctx context.Context, id peer.ID, memory time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tickSoon()
	// An attempt that is under way may be from when there was no route, as in a
	// partition. It has then not asked the other end, and its failure proves nothing.
	t := o.target(id)
	tries := 1
	if t.attempt != nil {
		tries++
	}
	for ; tries > 0 && ctx.Err() == nil && o.neighbours[id] == nil && !t.failure.holds(o.now, memory); tries-- {
		a := o.connect(t)
		a.shortcut = true
		o.mu.Unlock()
		select {
		case <-a.ended:
		case <-ctx.Done():
		}
		o.mu.Lock()
	}
	return o.neighbours[id] != nil
}
