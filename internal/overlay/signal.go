package overlay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

const (
	// signalWait is how long an answer that needs no work may take.
	signalWait = 2 * time.Second
	// maxSignalIDs keeps a list of neighbours within the limit on a signal's size.
	maxSignalIDs = 2048
)

var (
	errNoRoute  = errors.New("there is no route to the node")
	errNoAnswer = errors.New("the node did not answer")
)

// signalFrame is what two overlays tell each other about paths. Like a datagram
// it overtakes data and may be lost, which fails one attempt or one search.
type signalFrame struct {
	kind signalKind
	// call numbers a request, and comes back with the answer.
	call    uint64
	number  uint64
	ids     []peer.ID
	addrs   []string
	contact link.Contact // for signalCallMe only
}

type signalKind byte

const (
	signalCallMe     signalKind = iota + 1 // dial me at contact
	signalPunch                            // dial me at addrs, and tell me yours
	signalPunching                         // dial me at addrs
	signalNeighbours                       // answer with the ids that you have links to
	signalReach                            // link to ids[0] unless that failed in the last number seconds; answer with your hops, or 0
	signalTrace                            // add yourself to ids[1:] and pass it towards ids[0], which answers ids[1]
	signalAnswer
)

func (f signalFrame) encode() (w wire.Writer) {
	w.Byte(byte(f.kind))
	w.Uint(f.call)
	w.Uint(f.number)
	w.Count(len(f.ids))
	for _, id := range f.ids {
		w.Peer(id)
	}
	w.Texts(f.addrs)
	if f.kind == signalCallMe {
		f.contact.Write(&w)
	}
	return w
}

func readSignal(r *wire.Reader, from peer.ID) signalFrame {
	f := signalFrame{kind: signalKind(r.Byte()), call: r.Uint(), number: r.Uint()}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		f.ids = append(f.ids, r.Peer())
	}
	f.addrs = r.Texts()
	if f.kind == signalCallMe {
		f.contact = link.ReadContact(r, from)
	}
	return f
}

// signal sends a frame, and reports whether there was a path for it.
func (o *Overlay) signal(to peer.ID, f signalFrame) bool {
	via, _ := o.path(to)
	via.sendUrgent(transit{kind: frameSignal, envelope: envelope{from: o.id, to: to}, contents: f.encode()})
	return via != nil
}

// request sends a frame and waits for the answer. It takes o.mu.
func (o *Overlay) request(ctx context.Context, to peer.ID, f signalFrame, wait time.Duration) (signalFrame, error) {
	answer := make(chan signalFrame, 1)
	o.mu.Lock()
	o.lastCall++
	f.call = o.lastCall
	o.calls[f.call] = answer
	sent := o.signal(to, f)
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.calls, f.call)
	}()
	if !sent {
		return signalFrame{}, errNoRoute
	}
	select {
	case a := <-answer:
		return a, nil
	case <-time.After(wait):
		return signalFrame{}, errNoAnswer
	case <-ctx.Done():
		return signalFrame{}, ctx.Err()
	}
}

func (o *Overlay) receiveSignal(on *neighbour, from peer.ID, f signalFrame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.hasLeft(from) {
		return
	}
	o.stir()
	switch f.kind {
	case signalCallMe:
		o.callBack(f.contact)
	case signalPunch, signalPunching:
		o.punch(from, f)
	case signalNeighbours:
		answer := signalFrame{kind: signalAnswer, call: f.call}
		ids := slices.Collect(maps.Keys(o.neighbours))
		answer.ids = ids[:min(len(ids), maxSignalIDs)]
		o.signal(from, answer)
	case signalReach:
		o.reach(from, f)
	case signalTrace:
		o.passTrace(on, f)
	case signalAnswer:
		select {
		case o.calls[f.call] <- f:
		default:
		}
	}
}
