package routing

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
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

// reader is the reading side of a link.
type reader struct {
	heard    atomic.Bool // whether a frame has come since the last tick
	carried  atomic.Bool // whether a chunk has come since the last tick
	handling atomic.Bool // whether a frame is being handled, so that no other can be read

	reading    sync.Mutex // held by whoever reads a direct link
	frames     frameReader
	nextChunk  flow.Chunk // the fields that the next bare chunk implies
	unreadable bool       // set once the link has failed or ended

	// These are for a direct link; see poll.go.
	leased atomic.Bool
	wanted atomic.Bool // set by the poller to make the reader let go
}

// setFlag is for a flag that is mostly set already. A load costs less than a store.
func setFlag(flag *atomic.Bool) {
	if !flag.Load() {
		flag.Store(true)
	}
}

// read handles a link's frames until it fails. It never waits for another link,
// so one slow path holds up no other.
func (o *Overlay) read(n *neighbour) (err error) {
	if n.conn.Direct == nil {
		for o.readFrame(n) {
		}
		return io.ErrNoProgress // readFrame has already ended the link, with the real reason
	}
	err = n.conn.Direct.Watch(func() error {
		o.readAll(n)
		return nil
	})
	n.reading.Lock()
	defer n.reading.Unlock()
	for n.life.Err() == nil && o.readFrame(n) { // the peer's last words, if the link was leased
	}
	n.unreadable = true
	return err
}

// readAll reads a direct link until it has no more, or is leased.
func (o *Overlay) readAll(n *neighbour) {
	for more := true; more && !n.leased.Load(); {
		n.reading.Lock()
		for more && !n.wanted.Load() {
			more = n.life.Err() == nil && o.readFrame(n)
			if more && n.carried.Load() && o.poller.candidate.Load() != n {
				o.poller.candidate.Store(n)
			}
		}
		n.wanted.Store(false)
		if n.reading.Unlock(); more {
			runtime.Gosched() // lets the poller take the link
		}
	}
}

// readFrame handles a link's next frame, and reports whether there was one. On a direct link
// it does not wait, and the caller holds n.reading.
func (o *Overlay) readFrame(n *neighbour) bool {
	if n.unreadable {
		return false
	}
	kind, data, err := n.frames.next()
	if kind != 0 {
		n.handling.Store(true)
		if kind == frameBareChunk {
			o.handleChunk(n, &n.id, &n.nextChunk, data)
		} else if err = o.handle(n, kind, wire.NewReader(data)); err != nil {
			err = fmt.Errorf("%w (kind %d, %d bytes)", err, kind, len(data))
		}
		setFlag(&n.heard)
		n.handling.Store(false)
	}
	if err != nil {
		n.unreadable = true
		o.fail(n, err)
	}
	return kind != 0 && err == nil
}

func (o *Overlay) handle(n *neighbour, kind frameKind, r *wire.Reader) error {
	if kind != frameChunk && kind != frameAck && kind != frameDatagram {
		return o.handleLocal(n, kind, r)
	}
	switch e := readEnvelope(r); {
	case r.Err() != nil:
	case e.to != o.id:
		if kind == frameChunk {
			setFlag(&n.carried)
		}
		return o.relay(n, kind, e, r.Rest())
	case e.from == o.id:
		r.Fail()
	case kind == frameChunk:
		c, data := readChunk(r)
		if r.Done() != nil {
			break
		}
		o.handleChunk(n, &e.from, &c, data)
		if e.from == n.id && e.hops == 0 {
			n.nextChunk = c
		}
	case kind == frameAck:
		if a := readAck(r); r.Err() == nil {
			if from := o.source(n, &e.from); from != nil {
				from.receiveAck(a)
			}
		}
	default:
		o.rpc.ReceiveDatagram(e.from, bytes.Clone(r.Rest()))
	}
	return r.Err()
}

// handleChunk takes a chunk, and makes c the one that follows it.
func (o *Overlay) handleChunk(n *neighbour, from *peer.ID, c *flow.Chunk, data []byte) {
	setFlag(&n.carried)
	if r := o.source(n, from); r != nil { // if a node is admitted again, its probes bring the chunk back
		r.receiveChunk(c, data)
	}
	c.Offset, c.Prompt = c.Offset+uint64(len(data)), false
}

// source returns the remote that has sent a frame, or nil if that node has gone.
func (o *Overlay) source(n *neighbour, from *peer.ID) *remote {
	if r := n.own.Load(); r != nil && *from == n.id {
		return r
	}
	return o.lockedRemote(*from)
}

func (o *Overlay) lockedRemote(id peer.ID) *remote {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.remote(id)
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
		if d := (goodbye{r.Peer(), o.now - readDuration(r, time.Millisecond), r.Bool()}); r.Done() == nil {
			o.receiveGoodbye(d)
		}
	default:
		r.Fail()
	}
	return r.Done()
}
