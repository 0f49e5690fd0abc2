package routing

import (
	"time"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// HoldTime is how long messages wait for a node that has left or failed.
//
// After a partition, nodes see each other return at different times, and a new process may
// be admitted to a space before we see its node. To drop messages for it would get one of us
// evicted. Their senders' credit bounds them, as it does the flows.
const HoldTime = 10 * time.Second

// Outlet sends records to one node, which may be this one. It spares them the look-up of the
// node, and so the lock that the whole node shares. It is not safe for concurrent use.
type Outlet struct {
	overlay *Overlay
	to      peer.ID
	remote  *remote
	pump    *Pump
}

// Outlet returns an outlet to a node. Its owner may give it a pump.
func (o *Overlay) Outlet(to peer.ID, pump *Pump) *Outlet {
	return &Outlet{overlay: o, to: to, pump: pump}
}

// Send queues a record, whose head begins with its [Channel]. It arrives exactly once and in
// its order, unless membership reports that the node has gone. While there is no route it
// waits. For a node that has gone it waits for [HoldTime]; see [Handler.Dropped].
//
// Send never blocks and calls no handler, so callers bound what they queue by their own credit.
// It writes a short message to a direct link at once.
func (t *Outlet) Send(rec *flow.Record) {
	r := t.remote
	if r == nil || r.dropped.Load() {
		if r = t.overlay.remoteOrHold(t.to, rec); r == nil {
			return
		}
		t.remote = r
	}
	r.sending.Lock()
	r.sendAndUnlock(rec, t.pump)
}

// Send sends a message as [Outlet.Send] does. It stays in order with the channel's other messages
// that go through this method. head is copied. body is kept, and must not change. Neither may
// exceed [flow.MaxPart].
func (o *Overlay) Send(to peer.ID, ch Channel, head, body []byte) {
	o.sendInOrder(to, ch, flow.InOrder(uint64(ch)), head, body)
}

// sendInOrder is Send with an order of the caller's.
func (o *Overlay) sendInOrder(to peer.ID, ch Channel, order flow.Order, head, body []byte) {
	if !o.trySend(to, ch, order, head, buffer.Slice{Bytes: body}) {
		rec := flow.Record{Order: order}
		new(flow.Encoder).Encode(&rec, []byte{byte(ch)}, head, nil, buffer.Slice{Bytes: body})
		o.Outlet(to, nil).Send(&rec)
	}
}

// trySend reports false if the node has gone.
func (o *Overlay) trySend(to peer.ID, ch Channel, order flow.Order, head []byte, body buffer.Slice) bool {
	r := o.remoteOrHold(to, nil)
	if r != nil {
		rec := flow.Record{Order: order}
		r.sending.Lock()
		r.encoder.Encode(&rec, []byte{byte(ch)}, head, nil, body)
		r.sendAndUnlock(&rec, nil)
	}
	return r != nil
}

// sendAndUnlock queues a record, unlocks r.sending, and has the record written: by this
// goroutine, by the pump, or by the link's goroutine.
func (r *remote) sendAndUnlock(rec *flow.Record, pump *Pump) {
	o, w := r.overlay, r.direct
	if o.sealed.Load() {
		r.sending.Unlock()
		return
	}
	if r.batching && r.outTicks && len(rec.Bulk.Bytes) == 0 {
		r.out.Send(rec)
		r.sending.Unlock()
		return
	}
	if w != nil && w.conn.Shareable.Load() { // the message is a demand for a better link
		w = nil
	}
	inBurst := w != nil && w.inBurst(o)
	if w != nil && r.outTicks && !inBurst && w.sendAndWrite(r, rec) {
		return
	}
	var ch Channel
	if w == nil { // now, as the record's memory may be used again once the flow is unlocked
		head, _ := rec.Open()
		ch = Channel(head[0])
	}
	r.out.Send(rec)
	ticks, bulk := r.outTicks, len(rec.Bulk.Bytes) > 0
	if bulk && w != nil && w.shm {
		r.pumped = pump != nil && pump.Armed
		r.fitWindow()
	}
	inBurst = inBurst && (!bulk || r.out.Unsent() < burstBytes) || w != nil && w.full.Load() && !bulk
	r.outTicks, r.batching = true, r.batching || inBurst
	r.sending.Unlock()
	if !ticks {
		o.startTicks(r)
	}
	switch {
	case w == nil:
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.schedule(r); r.via != nil && (r.via.id != r.id || r.via.conn.Shareable.Load()) {
			o.demand(r, ch, len(rec.Front.Bytes)+len(rec.Bulk.Bytes))
		}
	case !bulk && !inBurst:
		o.writeOrWake(w)
	case inBurst || !pump.take(o, w):
		w.wake.raise()
	}
}

// heldRecords is what waits for a node that has gone.
type heldRecords struct {
	records []flow.Record
	expiry  *time.Timer
}

// remoteOrHold returns nil if the node has gone, and then holds rec unless that is nil.
func (o *Overlay) remoteOrHold(to peer.ID, rec *flow.Record) *remote {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stage >= sealed {
		return nil
	}
	r := o.remote(to)
	if r != nil {
		return r
	}
	if o.reportDeparted(to); rec == nil {
		return nil
	}
	held := o.held[to]
	if held == nil {
		held = &heldRecords{}
		held.expiry = time.AfterFunc(HoldTime, func() { o.dropHeld(to, held) })
		o.held[to] = held
	}
	rec.Hold()
	held.records = append(held.records, *rec)
	return nil
}

// sendHeld gives a node that has come back what has waited for it.
func (o *Overlay) sendHeld(r *remote) {
	held := o.held[r.id]
	if held == nil {
		return
	}
	held.expiry.Stop()
	delete(o.held, r.id)
	r.sending.Lock()
	for i := range held.records {
		r.out.Send(&held.records[i])
	}
	r.sending.Unlock()
	o.busyFlows[r] = struct{}{}
	o.tickFast()
	o.schedule(r)
}

func (o *Overlay) dropHeld(node peer.ID, held *heldRecords) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held[node] != held {
		return
	}
	delete(o.held, node)
	for _, h := range o.handlers {
		if h.Dropped != nil {
			o.spawn(func() { h.Dropped(node) })
		}
	}
}
