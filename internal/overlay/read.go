package overlay

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/phx-grid/phx/internal/backbone"
	"github.com/phx-grid/phx/internal/flow"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
)

// faultBurst is how many faults are logged before only one a minute is. A faulty
// peer dials again, and repeats itself.
const faultBurst = 4

// blame logs the end of a link or a flow, if the peer has broken the protocol.
func (o *Overlay) blame(id peer.ID, consequence string, why error) {
	if errors.Is(why, wire.ErrMalformed) || errors.Is(why, flow.ErrCorrupt) || errors.Is(why, errOverdrawn) {
		o.faults.Do(func() { o.log.Warn("a peer broke the protocol: "+consequence, "peer", id.Short(), "why", why) })
	}
}

// read handles a link's frames until it fails. It never waits for another link,
// so one slow path holds up no other.
func (o *Overlay) read(n *neighbour) error {
	frames := frameReader{from: n.conn}
	for {
		kind, data, err := frames.next()
		if err != nil {
			return err
		}
		n.handling.Store(true)
		switch r := wire.NewReader(data); kind {
		case frameChunk, frameAck, frameDatagram, frameSignal:
			err = o.handleRouted(n, kind, r)
		default:
			err = o.handleLocal(n, kind, r)
		}
		if err != nil {
			return fmt.Errorf("%w (kind %d, %d bytes)", err, kind, len(data))
		}
		n.heard.Store(true)
		n.handling.Store(false)
	}
}

func (o *Overlay) handleRouted(n *neighbour, kind frameKind, r *wire.Reader) error {
	e := readEnvelope(r)
	if kind == frameChunk {
		n.carried.Store(true)
	}
	switch {
	case r.Err() != nil:
	case e.to != o.id:
		return o.relay(n, kind, e, r.Rest())
	case e.from == o.id:
		r.Fail()
	case kind == frameChunk:
		if c, data := readChunk(r); r.Done() == nil {
			o.receiveChunk(e.from, c, data)
		}
	case kind == frameAck:
		if a := readAck(r); r.Done() == nil {
			o.receiveAck(e.from, a)
		}
	case kind == frameSignal:
		if f := readSignal(r, e.from); r.Done() == nil {
			o.receiveSignal(n, e.from, f)
		}
	case o.onDatagram != nil:
		o.onDatagram(e.from, r.Rest())
	}
	return r.Err()
}

func (o *Overlay) handleLocal(n *neighbour, kind frameKind, r *wire.Reader) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n.down {
		return errReplaced // the table may hold its successor under the same name
	}
	switch kind {
	case framePing:
		n.theirPing, n.pongDue = r.Uint(), true
		n.wake.raise()
	case framePong:
		o.receivePong(n, r.Uint())
	case frameRoutes:
		if m := readRoutes(r); r.Done() == nil {
			o.stir()
			o.table.Receive(n.id, m)
			o.followRoutes()
			if len(m.Requests) > 0 {
				o.scheduleRoutes(true)
			}
		}
	case frameBackbone:
		m := backbone.Message(r.Byte())
		if !m.Valid() {
			r.Fail()
		}
		if r.Done() == nil {
			o.stir()
			o.backbone.Receive(n.id, m)
			o.table.SetRTT(n.id, n.leastRTT) // it may just have joined the table
			o.followRoutes()
		}
	case frameCard:
		o.receiveCard(r)
	case frameRefund:
		class, bytes := readBelow(r, routing.MaxHops), readBelow(r, math.MaxInt32)
		if n.debts.add(class, -bytes); n.debts.byClass[class] < 0 {
			r.Fail()
		}
		n.wake.raise()
	case frameDeparture:
		if id, age := r.Peer(), readDuration(r, time.Millisecond); r.Done() == nil {
			o.learnDeparture(departure{id, o.now - age})
		}
	default:
		r.Fail()
	}
	return r.Done()
}
