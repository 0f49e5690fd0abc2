package routing

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// maxTombstones bounds how many nodes that have gone are remembered.
const maxTombstones = 1 << 16

// Ending says that the flow with a node was dropped. Nothing more comes from the
// node, and what is sent to it is held or discarded, until [Overlay.Admit].
type Ending struct {
	Peer peer.ID
	// Left is true if the node said goodbye, which is final. Otherwise it has died,
	// or it gave this node up and then came back in touch.
	Left bool
}

// Standing is what the overlay knows about another node.
type Standing struct {
	Peer peer.ID
	// Routed is true if there is a path to it, unless it has left.
	Routed bool
	// Flow is true if there is a flow with it.
	Flow bool
	// Silent is true if its link has just been closed for not answering.
	Silent bool
	// Refused is true if its link has just been reset, and its port has refused a dial since.
	Refused bool
	// Dead is true if a witness has seen it die, and its link has been read to the end.
	Dead bool
}

// Survey is what has changed since the last one.
type Survey struct {
	// Now is how long the node has been awake. It skips the node's own pauses.
	Now     time.Duration
	Changed []Standing
	Endings []Ending
}

// markChanged puts a node into the next survey.
func (o *Overlay) markChanged(id peer.ID) {
	if id != o.id {
		o.changed[id] = struct{}{}
		o.changes.raise()
	}
}

// Changes returns a channel that receives when a new survey is worth taking.
func (o *Overlay) Changes() <-chan struct{} { return o.changes }

// Survey returns the news, once. No handler is still at work on a message from
// a flow that it reports as ended.
func (o *Overlay) Survey() Survey {
	o.mu.Lock()
	o.advance()
	s := Survey{Now: o.now, Changed: make([]Standing, 0, len(o.changed)), Endings: o.endings}
	for id := range o.changed {
		st := Standing{
			Peer: id, Routed: o.nextHop(id) != nil && !o.hasLeft(id), Flow: o.remotes[id] != nil,
			Dead: o.hasDied(id) && o.neighbours[id] == nil,
		}
		if t := o.targets[id]; t != nil {
			st.Silent, st.Refused = o.now < t.silentUntil, o.now < t.refusedUntil
		}
		s.Changed = append(s.Changed, st)
	}
	clear(o.changed)
	o.endings = nil
	o.awaitHandlersAndUnlock()

	for _, e := range s.Endings {
		o.rpc.PeerGone(e.Peer)
	}
	return s
}

// Sever gives up the flow with a node that has failed. It causes no [Ending].
// When it returns, no handler is at work on a message from the node.
func (o *Overlay) Sever(id peer.ID) {
	o.mu.Lock()
	if r := o.remotes[id]; r != nil && id != o.id {
		o.drop(r, r.epoch+1)
	}
	o.awaitHandlersAndUnlock()
	o.rpc.PeerGone(id)
}

// Admit opens the flow with a member, so that its end will be reported. It
// returns true if an earlier flow had ended, which the member learns from the
// next message.
func (o *Overlay) Admit(id peer.ID) (again bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.remote(id) != nil {
		return false
	}
	g := o.gone.byID[id]
	if g.left || g.died || slices.ContainsFunc(o.endings, func(e Ending) bool { return e.Peer == id }) {
		o.reportDeparted(id) // the caller's survey is out of date
		return false
	}
	o.gone.remove(id)
	o.sendHeld(o.open(id, g.nextEpoch))
	return true
}

// HasLeft reports whether a node is known to have said goodbye.
func (o *Overlay) HasLeft(id peer.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.hasLeft(id)
}

func (o *Overlay) hasLeft(id peer.ID) bool {
	g := o.gone.byID[id]
	return g != nil && g.left
}

// HasDied reports whether a witness has seen a node's process end without a goodbye.
func (o *Overlay) HasDied(id peer.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.hasDied(id)
}

func (o *Overlay) hasDied(id peer.ID) bool {
	g := o.gone.byID[id]
	return g != nil && g.died
}

// HasEnded reports whether a node is known to have left or died, and so will never be back.
func (o *Overlay) HasEnded(id peer.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.hasEnded(id)
}

func (o *Overlay) hasEnded(id peer.ID) bool { return o.hasLeft(id) || o.hasDied(id) }

// HasGone reports whether a node has left or failed, and has not been admitted again.
func (o *Overlay) HasGone(id peer.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.gone.byID[id] != nil && o.remotes[id] == nil
}

// awaitHandlersAndUnlock returns once no handler is at work on a message of a flow that has been dropped.
func (o *Overlay) awaitHandlersAndUnlock() {
	dropped := o.dropped
	o.dropped = nil
	o.mu.Unlock()
	for _, r := range dropped {
		r.receiving.Lock()
		r.in = flow.NewReceiver(r.epoch) // the old one may be writing a body to a handler's memory
		r.receiving.Unlock()
	}
}

// drop ends a flow and frees what it holds.
func (o *Overlay) drop(r *remote, nextEpoch uint64) *tombstone {
	r.dropped.Store(true)
	o.steer(r, nil)
	r.sending.Lock()
	r.out = flow.NewSender(r.epoch) // an Outlet may refer to r for ever
	r.sending.Unlock()
	delete(o.remotes, r.id)
	o.dropped = append(o.dropped, r)
	o.markChanged(r.id)
	o.progress.Raise()
	g := o.gone.add(r.id)
	g.nextEpoch, g.reported = nextEpoch, true
	return g
}

// reset ends a flow that cannot go on, and reports that.
func (o *Overlay) reset(r *remote, nextEpoch uint64, why error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.dropped.Load() {
		return
	}
	o.log.Debug("flow ended", "peer", r.id.Short(), "why", why)
	o.logViolation(r.id, "taking it for failed", why)
	o.drop(r, nextEpoch)
	o.report(Ending{Peer: r.id})
}

// reportDeparted announces a node that has left or died, and that this one never talked to.
func (o *Overlay) reportDeparted(id peer.ID) {
	if g := o.gone.byID[id]; !g.reported {
		g.reported = true
		o.report(Ending{Peer: id, Left: g.left})
	}
}

func (o *Overlay) report(e Ending) {
	o.endings = append(o.endings, e)
	o.markChanged(e.Peer)
}

// tombstone keeps late frames and sends from opening a new flow with a node that has
// gone, as if nothing had been lost.
type tombstone struct {
	nextEpoch uint64
	left      bool
	died      bool
	reported  bool // whether membership knows
}

type tombstones struct {
	byID  map[peer.ID]*tombstone
	order []peer.ID // the oldest first
}

func (y *tombstones) add(id peer.ID) *tombstone {
	if g := y.byID[id]; g != nil {
		return g
	}
	if len(y.order) == maxTombstones {
		delete(y.byID, y.order[0])
		y.order = y.order[1:]
	}
	g := &tombstone{}
	y.byID[id], y.order = g, append(y.order, id)
	return g
}

func (y *tombstones) remove(id peer.ID) {
	delete(y.byID, id)
	y.order = slices.DeleteFunc(y.order, func(other peer.ID) bool { return other == id })
}
