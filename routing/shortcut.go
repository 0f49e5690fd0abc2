package routing

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Traffic starts on the backbone's path at once. If there is more than a little
// of it, a search looks for a shorter one: a link to the node itself, or else to
// a relay that is closer to it.
const (
	// demandBytes is how much must be sent for that, and each message counts as
	// an eighth of it at least. One message to every member must not build a full mesh.
	demandBytes = flow.MaxChunk

	// A search tries maxRelays nodes, relayBatch at a time.
	relayBatch = 8
	maxRelays  = 32
	// detourLife is how long a relay is used after it has reported its distance. With traffic, it is
	// asked again in half that time.
	detourLife = LinkIdleLimit
)

// detour is a relay that gives a shorter path than the backbone. Only this
// node's own frames take it, and the relay forwards them like any other, so it
// can lead into no loop.
type detour struct {
	relay *neighbour
	hops  int
	until time.Duration
}

// path returns the first link and the length of the way that this node's own
// frames take, or nil.
func (o *Overlay) path(to peer.ID) (via *neighbour, hops int) {
	via, hops = o.routed(to)
	if d, ok := o.detours[to]; ok && d.hops < hops {
		return d.relay, d.hops
	}
	return via, hops
}

// demand notes a message for a node that there is no link to, or one that could be shared memory.
func (o *Overlay) demand(r *remote, ch Channel, bytes int) {
	least := demandBytes / 8
	if ch == channelRPC {
		least /= 4 // one short conversation takes about a dozen messages
	} else if r.via.id == r.id {
		least = demandBytes // an app's first message is reason enough for shared memory
	}
	if r.demand += max(bytes, least); r.demand >= demandBytes {
		r.demand = 0
		o.shorten(r.id, lastBackoff)
	}
}

// shorten starts a search for a better path, unless one is under way or has just ended; earlier
// failures count for at most memory. The channel is closed when none is.
func (o *Overlay) shorten(id peer.ID, memory time.Duration) <-chan struct{} {
	t := o.target(id)
	if t.search != nil {
		return t.search
	}
	via, hops := o.path(id)
	if hops == 1 && via.conn.Shareable.Load() {
		return o.share(via)
	}
	done := make(chan struct{})
	if via == nil || hops == 1 || t.rest.holds(o.now, memory) {
		close(done)
		return done
	}
	t.search = done
	o.spawn(func() {
		if !o.link(o.life, id, memory) {
			o.findRelay(id, memory)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		if _, ok := o.detours[id]; ok {
			t.rest.extend(o.now, detourLife/2)
		} else if o.neighbours[id] == nil {
			t.rest.extend(o.now, lastBackoff)
		}
		t.search = nil
		close(done)
	})
	return done
}

func (o *Overlay) findRelay(to peer.ID, memory time.Duration) {
	o.mu.Lock()
	_, best := o.routed(to)
	o.mu.Unlock()
	var relay *neighbour
	if best > 2 {
		for batch := range o.relays(to) {
			offers := cond.Map(batch, func(id peer.ID) int { return o.hopsThrough(id, to, memory) })
			o.mu.Lock()
			for i, hops := range offers {
				if n := o.neighbours[batch[i]]; n != nil && hops < best {
					relay, best = n, hops
				}
			}
			o.mu.Unlock()
			if best == 2 || o.life.Err() != nil {
				break
			}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.detours, to)
	if relay != nil && !relay.down {
		o.detours[to] = detour{relay, best, o.now + detourLife}
		o.use(relay)
	}
	o.reroute(to)
}

// listNeighbours returns the nodes that one has links to.
var listNeighbours = rpc.Method[rpc.None, []peer.ID]{Name: "neighbours", Resend: resendAfter}

// relays yields batches of nodes to try, the likeliest first: the relay in use,
// the two ends' common neighbours, the nodes on the present path, the other
// neighbours, and a sample of the rest, which is new for each search.
func (o *Overlay) relays(to peer.ID) func(yield func([]peer.ID) bool) {
	return func(yield func([]peer.ID) bool) {
		ctx, cancel := context.WithTimeout(o.life, answerWait)
		defer cancel()
		theirs, _ := listNeighbours.Call(ctx, o.rpc, to, rpc.None{}) // without them, the order is only worse
		onPath, _ := o.trace(o.life, to)

		o.mu.Lock()
		ranks := map[peer.ID]int{}
		var all []peer.ID
		for id := range o.targets {
			if id == to || o.nextHop(id) == nil {
				continue
			}
			ours, their := o.neighbours[id], slices.Contains(theirs, id)
			switch {
			case ours != nil && ours == o.detours[to].relay:
				ranks[id] = 0
			case ours != nil && their:
				ranks[id] = 1
			case slices.Contains(onPath.Nodes, id):
				ranks[id] = 2
			case ours != nil || their:
				ranks[id] = 3
			default:
				ranks[id] = 4
			}
			all = append(all, id)
		}
		o.mu.Unlock()
		rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		slices.SortStableFunc(all, func(a, b peer.ID) int { return cmp.Compare(ranks[a], ranks[b]) })

		// One that needs no new link is tried alone, so that none is opened in vain.
		if len(all) > 0 && ranks[all[0]] <= 1 {
			if !yield(all[:1]) {
				return
			}
			all = all[1:]
		}
		slices.Chunk(all[:min(len(all), maxRelays)], relayBatch)(yield)
	}
}

// hopsThrough links to a relay while that tries to link to the far end, and
// returns the length of the path through it.
func (o *Overlay) hopsThrough(relay, to peer.ID, memory time.Duration) int {
	ctx, cancel := context.WithCancel(o.life)
	defer cancel()
	linked := make(chan bool, 1)
	o.running.Go(func() {
		ok := o.link(ctx, relay, memory)
		if linked <- ok; !ok {
			cancel()
		}
	})
	asking, stop := context.WithTimeout(ctx, directLead+observeWait+callBackWait+answerWait)
	defer stop()
	hops, err := reach.Call(asking, o.rpc, relay, reachRequest{to, memory})
	if !<-linked || err != nil || hops <= 0 {
		return dsdv.MaxHops
	}
	return 1 + min(hops, dsdv.MaxHops)
}

// reach has a node try for a link to another, and returns its distance, or 0.
var reach = rpc.Method[reachRequest, int]{Name: "reach", Resend: resendAfter, Limit: maxAttempts}

type reachRequest struct {
	To peer.ID
	// Memory is how long an earlier failure spares the node the attempt.
	Memory time.Duration
}

func (o *Overlay) reach(ctx context.Context, _ peer.ID, req reachRequest) (int, error) {
	if req.To != o.id {
		o.link(ctx, req.To, req.Memory)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	via, hops := o.routed(req.To)
	if via != nil {
		o.use(via)
	}
	return hops, nil
}

// dropDetours ends the detours that match, and lets their ends search again.
func (o *Overlay) dropDetours(match func(detour) bool) {
	for id, d := range o.detours {
		if match(d) {
			delete(o.detours, id)
			o.target(id).rest = backoff{}
			o.reroute(id)
		}
	}
}
