package routing

import (
	"context"
	"errors"
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// pingTraces is how many round trips a ping takes the least of.
	pingTraces = 5
	// pingRouteWait is how long a ping waits for a route to a node that has none.
	pingRouteWait = 5 * time.Second
	// answerWait is how long a node may take for an answer that needs no work.
	answerWait = 2 * time.Second
	// resendAfter is when a request about paths is first sent again.
	resendAfter = 500 * time.Millisecond
)

// Route describes the present path to a node.
type Route struct {
	Hops int
	// Link is "shm", "tcp" or "quic" for one hop, "relay" for more, and empty for none.
	Link string
	// Via is the first hop, and Backbone says whether the link to it carries routes.
	Via      peer.ID
	Backbone bool
	// RTT is the sum of the links' round-trip times, or 0 if that is not known.
	RTT time.Duration
}

// Route returns the present path to a node, if there is one.
func (o *Overlay) Route(to peer.ID) (Route, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	via, hops := o.path(to)
	if via == nil {
		return Route{}, to == o.id
	}
	r := Route{Hops: hops, Link: "relay", Via: via.id, Backbone: o.backbone.Has(via.id)}
	if hops == 1 {
		r.Link, r.RTT = string(via.conn.Kind), via.leastRTT
	} else if known, _ := o.table.Lookup(to); known.NextHop == via.id {
		r.RTT = known.RTT
	}
	return r, true
}

// Path is the way that a frame took.
type Path struct {
	// Nodes starts with this node, and ends with the other.
	Nodes []peer.ID
	// Link is as in [Route].
	Link string
	RTT  time.Duration
}

// Ping looks for the shortest path to a node, as traffic would, and then traces it.
func (o *Overlay) Ping(ctx context.Context, to peer.ID) (Path, error) {
	if to == o.id {
		return Path{Nodes: []peer.ID{to}}, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.life, cancel)()
	if err := o.awaitBestPath(ctx, to); err != nil {
		return Path{}, err
	}
	var best Path
	var err error
	for range pingTraces {
		var p Path
		p, err = o.trace(ctx, to)
		shorter := len(p.Nodes) < len(best.Nodes) || len(p.Nodes) == len(best.Nodes) && p.RTT < best.RTT
		if err == nil && (best.Nodes == nil || shorter) {
			best = p
		}
	}
	if best.Nodes == nil {
		return Path{}, err
	}
	return best, nil
}

func (o *Overlay) awaitBestPath(ctx context.Context, to peer.ID) error {
	patience, cancel := context.WithTimeoutCause(ctx, pingRouteWait, rpc.ErrNoRoute)
	defer cancel()
	if err := o.await(patience, func() bool { return o.nextHop(to) != nil }); errors.Is(err, ErrClosed) {
		return err
	} else if err != nil {
		return context.Cause(patience)
	}
	// Whoever pings may just have opened a port, so old failures do not count.
	o.mu.Lock()
	o.tickSoon()
	searched := o.shorten(to, firstBackoff)
	o.mu.Unlock()
	select {
	case <-searched:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// trace follows the path to a node hop by hop, and returns the nodes on it.
var trace = rpc.Method[traceRequest, []peer.ID]{Name: "trace", Resend: resendAfter}

type traceRequest struct {
	To   peer.ID
	Hops int // so far
}

var errNoAnswer = errors.New("the node did not answer")

func (o *Overlay) trace(ctx context.Context, to peer.ID) (Path, error) {
	o.mu.Lock()
	via, _ := o.path(to)
	o.mu.Unlock()
	start := time.Now()
	nodes, err := o.traceVia(ctx, via, traceRequest{To: to})
	p := Path{Nodes: nodes, Link: "relay", RTT: time.Since(start)}
	if len(nodes) == 2 {
		p.Link = string(via.conn.Kind)
	}
	return p, err
}

func (o *Overlay) passTrace(ctx context.Context, from peer.ID, req traceRequest) ([]peer.ID, error) {
	o.mu.Lock()
	if n := o.neighbours[from]; n != nil {
		o.use(n)
	}
	next := o.nextHop(req.To)
	o.mu.Unlock()
	if req.To == o.id {
		return []peer.ID{o.id}, nil
	}
	return o.traceVia(ctx, next, req)
}

func (o *Overlay) traceVia(ctx context.Context, next *neighbour, req traceRequest) ([]peer.ID, error) {
	if req.Hops++; next == nil || req.Hops > dsdv.MaxHops {
		return nil, rpc.ErrNoRoute
	}
	o.mu.Lock()
	o.use(next)
	o.mu.Unlock()
	ctx, cancel := context.WithTimeoutCause(ctx, answerWait, errNoAnswer)
	defer cancel()
	rest, err := trace.Call(ctx, o.rpc, next.id, req)
	if err != nil {
		return nil, err
	}
	return append([]peer.ID{o.id}, rest...), nil
}
