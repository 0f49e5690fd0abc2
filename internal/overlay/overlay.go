// Package overlay carries messages between any two nodes of a cluster, over
// whatever links there are.
//
// It is the shell around two state machines, the routing table and the flows,
// and supplies their sockets, clock and goroutines. A message goes from
// [Overlay.Send] (flows.go) into the flow for its peer. The writer of the link
// to the next hop (write.go) pulls chunks from that flow. The reader at the
// other end (read.go) relays them (relay.go), or feeds them to its own flow,
// which calls the handler.
//
// The overlay never gives up on a peer by itself. That is for membership to
// decide, through the calls in peers.go.
package overlay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/flow"
	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/routing"
)

// Channel says which part of a node a message is for.
type Channel uint8

// The channels.
const (
	ChannelMembership Channel = iota
	ChannelSpace
	ChannelJobs
	ChannelControl
	channels
)

// MaxBody is the most bytes in a message's body, and in its head.
const MaxBody = flow.MaxPart

const (
	tickInterval = 100 * time.Millisecond
	// maxStep is the most that one tick adds to the node's clock. A node that was
	// stopped or starved must not blame its peers for the silence.
	maxStep = 500 * time.Millisecond
	// routeDelay is how long changes of routes gather before they are sent.
	routeDelay = 10 * time.Millisecond
)

var (
	// ErrToken reports that a node answered, but has another token.
	ErrToken = link.ErrToken
	// ErrClosed reports that the overlay was closed.
	ErrClosed = errors.New("the node is closed")
)

// Config describes a node's place on the network.
type Config struct {
	// Listen is the host:port to bind. The default is every interface, and port
	// 7470 or else a free one.
	Listen string
	// Advertise, if given, replaces the addresses that the node tells others.
	Advertise []string
	Token     string
	// Links names the kinds of link to use, of "tcp" and "quic". The default is all.
	Links  []string
	Logger *slog.Logger
	// Network, if set, takes the place of the machine's sockets.
	Network link.Network
}

// Overlay is one node's links, routes and flows. It is safe for concurrent use.
type Overlay struct {
	id       peer.ID
	endpoint *link.Endpoint
	log      *slog.Logger

	// These are fixed by Start.
	handlers   [channels]func(from peer.ID, head, body []byte)
	onDatagram func(from peer.ID, data []byte)
	onAsk      func(ctx context.Context, request []byte) []byte

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	closing sync.Once

	routesDirty signal // wakes maintain
	dialsDue    signal // wakes maintain
	selfReady   signal // wakes loopBack
	changes     signal // wakes membership

	// delivering is held around each call of a handler. The order of locks is
	// remote.receiving, delivering, mu.
	delivering sync.Mutex

	mu         sync.Mutex
	now        time.Duration // how long the node has been awake
	table      *routing.Table
	neighbours map[peer.ID]*neighbour
	remotes    map[peer.ID]*remote
	targets    map[peer.ID]*target
	dialling   int
	gone       graveyard
	endings    []Ending
	departures []departure
	stage      stage
	pool       relayPool
	relayUntil time.Duration // until then the node counts as a relay
	progress   chan struct{} // see await
}

// New binds the port. Nothing is accepted or delivered before [Overlay.Start].
func New(cfg Config) (*Overlay, error) {
	endpoint, err := link.New(link.Config{Token: cfg.Token, Kinds: cfg.Links, Network: cfg.Network})
	if err != nil {
		return nil, err
	}
	if err := endpoint.Listen(cfg.Listen, cfg.Advertise); err != nil {
		return nil, err
	}
	o := &Overlay{
		id: endpoint.ID(), endpoint: endpoint, log: cfg.Logger,
		routesDirty: newSignal(), dialsDue: newSignal(), selfReady: newSignal(), changes: newSignal(),
		table:      routing.New(endpoint.ID()),
		neighbours: map[peer.ID]*neighbour{},
		remotes:    map[peer.ID]*remote{},
		targets:    map[peer.ID]*target{},
		gone:       graveyard{graves: map[peer.ID]*grave{}},
		pool:       relayPool{free: relayPoolBytes},
	}
	if o.log == nil {
		o.log = slog.New(slog.DiscardHandler)
	}
	o.life, o.end = context.WithCancel(context.Background())
	o.open(o.id, 0)
	return o, nil
}

// Handle sets a channel's handler, before Start. The calls of all handlers come
// one at a time, and in order for each sender. A handler may call the overlay's
// methods that do not wait, and must not block. head is valid during the call
// only. body is the handler's for good, and aligned to 8 bytes.
func (o *Overlay) Handle(ch Channel, h func(from peer.ID, head, body []byte)) { o.handlers[ch] = h }

// Start begins to accept links and deliver messages.
func (o *Overlay) Start() {
	o.running.Go(func() { o.endpoint.Serve(o.life, o.accept) })
	o.running.Go(o.maintain)
	o.running.Go(o.loopBack)
}

// ID returns the node's identity.
func (o *Overlay) ID() peer.ID { return o.id }

// Addr returns a host:port that others can use as their seed.
func (o *Overlay) Addr() string { return o.endpoint.Addr() }

// Contact returns what others need to dial the node.
func (o *Overlay) Contact() link.Contact { return o.endpoint.Contact() }

// Route describes the present path to a node.
type Route struct {
	Hops int
	// Link is "tcp" or "quic" for one hop, "relay" for more, and empty for none.
	Link string
}

// Route returns the present path to a node, if there is one.
func (o *Overlay) Route(to peer.ID) (Route, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := o.neighbours[to]; n != nil {
		return Route{Hops: 1, Link: string(n.conn.Kind)}, true
	}
	if r, ok := o.table.Lookup(to); ok {
		return Route{Hops: r.Hops, Link: "relay"}, true
	}
	return Route{}, to == o.id
}

// Close stops the node at once, and waits for its goroutines.
func (o *Overlay) Close() error {
	o.closing.Do(func() {
		o.mu.Lock()
		o.stage = closed
		o.mu.Unlock()
		o.end()
		o.running.Wait()
		o.endpoint.Close()

		o.mu.Lock()
		clear(o.remotes) // frees the bodies that were never acknowledged
		o.mu.Unlock()
	})
	return nil
}

func (o *Overlay) accept(conn *link.Conn) {
	switch conn.Purpose {
	case link.Member:
		o.adopt(conn)
	case link.Query:
		o.answer(conn)
	default:
		conn.Close()
	}
}

// maintain runs everything that depends on time.
func (o *Overlay) maintain() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	last := time.Now()
	var routesDue <-chan time.Time
	for {
		select {
		case <-o.life.Done():
			return
		case <-ticker.C:
			now := time.Now()
			o.tick(min(now.Sub(last), maxStep))
			last = now
		case <-o.routesDirty:
			if routesDue == nil {
				routesDue = time.After(routeDelay)
			}
		case <-routesDue:
			routesDue = nil
			o.sendRoutes()
		case <-o.dialsDue:
			o.mu.Lock()
			o.startDials()
			o.mu.Unlock()
		}
	}
}

func (o *Overlay) tick(step time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.now += step
	for _, n := range o.neighbours {
		o.checkPulse(n)
	}
	o.table.Tick(o.now)
	o.followRoutes()
	for _, r := range o.remotes {
		r.flow.Tick(o.now)
		o.schedule(r)
	}
	o.startDials()
	o.notify()
}

// await waits until done, which is called with mu held, returns true. It looks
// again at every tick and after every call of notify.
func (o *Overlay) await(ctx context.Context, done func() bool) error {
	for {
		o.mu.Lock()
		if done() {
			o.mu.Unlock()
			return nil
		}
		if o.progress == nil {
			o.progress = make(chan struct{})
		}
		progress := o.progress
		o.mu.Unlock()

		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-o.life.Done():
			return ErrClosed
		}
	}
}

func (o *Overlay) notify() {
	if o.progress != nil {
		close(o.progress)
		o.progress = nil
	}
}

// signal wakes one goroutine. Raising it twice is the same as once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
