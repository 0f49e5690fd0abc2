package routing

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/backbone"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link/shm"
	"github.com/phx-grid/phx/routing/peer"
)

// violationBurst is how many faults are logged before only one a minute is. A faulty
// peer dials again, and repeats itself.
const violationBurst = 4

// logViolation logs the end of a link or a flow, if the peer has broken the protocol.
func (o *Overlay) logViolation(id peer.ID, consequence string, why error) {
	if errors.Is(why, wire.ErrMalformed) || errors.Is(why, flow.ErrCorrupt) || errors.Is(why, shm.ErrCorrupt) || errors.Is(why, errOverdrawn) {
		o.violations.Do(func() { o.log.Warn("a peer broke the protocol: "+consequence, "peer", id.Short(), "why", why) })
	}
}

// intake is the reading side of a link.
type intake struct {
	heard    atomic.Bool // whether a frame has come since the last tick
	carried  atomic.Bool // whether a chunk has
	handling atomic.Bool // whether the reader is in one, and so cannot listen

	reading    sync.Mutex // held by whoever reads a direct link
	frames     frameReader
	unreadable bool

	// These are for a direct link; see attend.go.
	leased atomic.Bool
	wanted atomic.Bool // whether a goroutine has found it being read
	looked atomic.Bool // whether one has looked at it in this term
	term   *time.Timer
}

// read handles a link's frames until it fails. It never waits for another link,
// so one slow path holds up no other.
func (o *Overlay) read(n *neighbour) (err error) {
	if n.conn.Direct == nil {
		for err == nil {
			err = o.handleNext(n)
		}
		return err
	}
	err = n.conn.Direct.Watch(func() error {
		if !n.leased.Load() {
			n.reading.Lock()
			defer n.reading.Unlock()
			o.readAll(n)
		}
		return nil
	})
	n.reading.Lock()
	defer n.reading.Unlock()
	for o.readFrame(n) { // the peer's last words, if the link was leased
	}
	n.unreadable = true
	return err
}

// readAll reads a direct link until it has no more, or is leased to a goroutine
// that wants it. The caller holds n.reading.
func (o *Overlay) readAll(n *neighbour) {
	for o.readFrame(n) {
		if n.carried.Load() && o.attendant.lively.Load() != n {
			o.attendant.lively.Store(n)
		}
		if n.wanted.Load() && n.wanted.Swap(false) {
			n.lease()
			return
		}
	}
}

// readFrame handles a direct link's next frame, and reports whether it had come.
// The caller holds n.reading.
func (o *Overlay) readFrame(n *neighbour) bool {
	if n.unreadable || n.life.Err() != nil {
		return false
	}
	err := o.handleNext(n)
	if _, notYet := err.(notYetError); err != nil && !notYet { //nolint:errorlint // it is never wrapped
		n.unreadable = true
		o.fail(n, err)
	}
	return err == nil
}

func (o *Overlay) handleNext(n *neighbour) error {
	kind, data, err := n.frames.next()
	if err != nil {
		return err
	}
	n.handling.Store(true)
	switch r := wire.NewReader(data); kind {
	case frameBareChunk:
		n.carried.Store(true)
		err = o.handleChunk(n.id, r)
	case frameChunk, frameAck, frameDatagram:
		err = o.handleRouted(n, kind, r)
	default:
		err = o.handleLocal(n, kind, r)
	}
	if err != nil {
		return fmt.Errorf("%w (kind %d, %d bytes)", err, kind, len(data))
	}
	n.heard.Store(true)
	n.handling.Store(false)
	return nil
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
		return o.handleChunk(e.from, r)
	case kind == frameAck:
		if a := readAck(r); r.Err() == nil {
			o.receiveAck(e.from, a)
		}
	default:
		o.rpc.ReceiveDatagram(e.from, bytes.Clone(r.Rest()))
	}
	return r.Err()
}

func (o *Overlay) handleChunk(from peer.ID, r *wire.Reader) error {
	if c, data := readChunk(r); r.Done() == nil {
		o.receiveChunk(from, c, data)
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
			o.tickSoon()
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
			o.tickSoon()
			o.backbone.Receive(n.id, m)
			o.table.SetRTT(n.id, n.leastRTT) // it may just have joined the table
			o.followRoutes()
		}
	case frameRefund:
		class, bytes := readBelow(r, dsdv.MaxHops), readBelow(r, math.MaxInt32)
		if n.debts.add(class, -bytes); n.debts.byClass[class] < 0 {
			r.Fail()
		}
		n.wake.raise()
	case frameGoodbye:
		if id, age := r.Peer(), readDuration(r, time.Millisecond); r.Done() == nil {
			o.receiveGoodbye(goodbye{id, o.now - age})
		}
	default:
		r.Fail()
	}
	return r.Done()
}
