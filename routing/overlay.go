// Package routing is the overlay network. It carries messages between any two nodes
// of a cluster, over whatever links there are.
//
// Three state machines make the decisions, and [Overlay] supplies their sockets, clock
// and goroutines. Package backbone chooses the links that carry routes, package dsdv
// chooses the routes over them, and package flow makes the messages to one node
// reliable. Package link makes the links, and package rpc is for requests and streams.
//
// A message goes from an [Outlet] (send.go) into the flow for its node (remote.go), and from
// there in chunks to the link to the next hop (gather.go, write.go). The reader at the other
// end (read.go) relays them (relay.go), or feeds them to its own flow, which calls the
// handler (receive.go).
// On a link whose calls never wait ([link.Direct]), the goroutine that sends does the writing
// (for bulk, pump.go), and the one that waits for a message does the reading (poll.go).
//
// A link is made (connect.go, punch.go) when the backbone asks for one, or when traffic
// wants a shorter path (shortcut.go). It is closed when it falls silent (heartbeat.go).
//
// The overlay never declares that a node has failed. Package discovery does, through
// the calls in peers.go.
//
// This package and those within it are part of phx's runtime, and may change.
package routing

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/backbone"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/lifeline"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Channel says which part of a node a message is for.
type Channel uint8

// The channels.
const (
	channelRPC Channel = iota
	ChannelSpace
	ChannelJobs
	channels
)

var (
	// ErrToken reports that a node answered, but has another token.
	ErrToken = link.ErrToken
	// ErrClosed reports that the overlay was closed.
	ErrClosed = rpc.ErrClosed
)

// Config describes a node's place on the network.
type Config struct {
	// Listen is the host:port to bind. The default is every interface, and port
	// 7470 or else a free one.
	Listen string
	// Advertise, if given, replaces the addresses that the node tells others.
	Advertise []string
	Token     string
	// Links names the kinds of link to use, of "shm", "tcp" and "quic". The default is all.
	Links  []string
	Logger *slog.Logger
	// Network, if set, takes the place of the machine's sockets.
	Network link.Network
	// RelayPoolBytes and LinkCreditBytes size the relay's memory; see relay.go.
	// Zero is the default, and a negative pool is none. All nodes of a cluster
	// need the same credit.
	RelayPoolBytes, LinkCreditBytes int
}

// Overlay is one node's links, routes and flows. It is safe for concurrent use.
type Overlay struct {
	id         peer.ID
	endpoint   *link.Endpoint
	lifeline   lifeline.Line
	log        *slog.Logger
	violations rate.Sometimes // limits the lines of logViolation
	askers     *link.Pending

	rpc      *rpc.Endpoint
	handlers [channels]Handler // fixed by Start

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	closing sync.Once

	selfReady wakeup // wakes loopBack
	changes   wakeup // wakes membership

	attempts     chan struct{} // holds a token for each attempt at a link that is running
	observations observations
	linkCredit   int
	poller       poller
	sealed       atomic.Bool  // whether stage is sealed or later
	flushing     atomic.Int32 // the calls of Flush under way

	// The order of locks is poller.role, reader.reading, remote.receiving, the handlers' own,
	// writer.turn, mu, remote.sending. Against that order, only TryLock is used.
	mu sync.Mutex
	clock
	table          *dsdv.Table
	backbone       *backbone.Policy
	neighbours     map[peer.ID]*neighbour
	remotes        map[peer.ID]*remote
	busyFlows      map[*remote]struct{} // those that need ticks
	held           map[peer.ID]*heldRecords
	targets        map[peer.ID]*target
	detours        map[peer.ID]detour
	requestedDials int // those under way that others have asked for
	gone           tombstones
	changed        map[peer.ID]struct{} // the nodes for the next Survey
	endings        []Ending
	dropped        []*remote // since the last Survey or Sever
	goodbyes       []goodbye
	stage          stage
	informed       map[peer.ID]struct{} // the nodes that this one's goodbye is sure to reach
	poolFree       int                  // what is left of the memory that all links share, to take bursts
	relayUntil     time.Duration        // until then the node counts as a relay
	progress       cond.Var             // see await
}

// New binds the port. Nothing is accepted or delivered before [Overlay.Start].
func New(cfg Config) (*Overlay, error) {
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	var o *Overlay
	large := func() bool { return o.large() }
	endpoint, err := link.New(link.Config{Token: cfg.Token, Kinds: cfg.Links, Network: cfg.Network, Logger: log, Large: large})
	if err != nil {
		return nil, err
	}
	if err := endpoint.Listen(cfg.Listen, cfg.Advertise); err != nil {
		return nil, err
	}
	o = &Overlay{
		id: endpoint.ID(), endpoint: endpoint, log: log,
		askers: link.NewPending("askers", log), violations: rate.Sometimes{First: violationBurst, Interval: time.Minute},
		selfReady: newWakeup(), changes: newWakeup(),
		table:      dsdv.New(endpoint.ID()),
		neighbours: map[peer.ID]*neighbour{},
		remotes:    map[peer.ID]*remote{},
		targets:    map[peer.ID]*target{},
		gone:       tombstones{byID: map[peer.ID]*tombstone{}},
		poolFree:   cmp.Or(cfg.RelayPoolBytes, relayPoolBytes),
		linkCredit: cmp.Or(cfg.LinkCreditBytes, linkCreditBytes),
		clock: clock{read: time.Now(), interval: TickInterval,
			ticks: time.NewTimer(TickInterval), routesDue: time.NewTimer(RouteDelay), nextCleanup: cleanupInterval},
		held:      map[peer.ID]*heldRecords{},
		attempts:  make(chan struct{}, maxAttempts),
		busyFlows: map[*remote]struct{}{},
		changed:   map[peer.ID]struct{}{},
		informed:  map[peer.ID]struct{}{},
		detours:   map[peer.ID]detour{},
	}
	if cfg.Network == nil { // the nodes of a test's network stand for machines of their own
		o.lifeline = lifeline.New(o.id)
	}
	o.backbone = backbone.New(o.id, o.table, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	o.life, o.end = context.WithCancel(context.Background())
	o.poller.expiry = time.AfterFunc(math.MaxInt64, o.endTerm)
	o.poller.expiry.Stop()
	o.open(o.id, 0)
	o.startRPC()
	return o, nil
}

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

// Bound returns the address that the node listens on, whatever it advertises.
func (o *Overlay) Bound() netip.AddrPort { return o.endpoint.Bound() }

// Contact returns what others need to dial the node.
func (o *Overlay) Contact() link.Contact { return o.endpoint.Contact() }

// Close stops the node at once, and waits for its goroutines.
func (o *Overlay) Close() error {
	o.closing.Do(func() {
		o.mu.Lock()
		o.stage = closed
		o.sealed.Store(true)
		o.progress.Raise()
		o.mu.Unlock()
		o.end()
		o.rpc.Close()
		o.running.Wait()
		o.endpoint.Close()
		o.lifeline.Close()

		o.mu.Lock()
		for _, held := range o.held {
			held.expiry.Stop()
		}
		clear(o.held)
		clear(o.busyFlows)
		clear(o.remotes) // frees the bodies that were never acknowledged
		o.mu.Unlock()
	})
	return nil
}

func (o *Overlay) accept(conn *link.Conn) {
	switch conn.Purpose {
	case link.Member:
		o.adopt(conn, false)
	case link.Query:
		o.answer(conn)
	default:
		conn.Close()
	}
}

// spawn runs f in a goroutine that Close waits for, unless Close has begun. The
// caller holds mu.
func (o *Overlay) spawn(f func()) {
	if o.stage != closed {
		o.running.Go(f)
	}
}

// await waits until done, which is called with mu held, returns true. It looks
// again at every tick and whenever progress is raised.
func (o *Overlay) await(ctx context.Context, done func() bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !done() {
		if o.stage == closed {
			return ErrClosed
		}
		if err := o.progress.Wait(ctx, &o.mu); err != nil {
			return err
		}
	}
	return nil
}

// wakeup wakes one goroutine. Raising it twice is the same as once.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (s wakeup) raise() { cond.Offer(s, struct{}{}) }
