// Package distribution brings a file from one node to many.
//
// The receivers form chains, and each passes bytes on as they arrive, so the
// source sends about one copy and all finish at about the same time. The node
// that has the file (source.go) decides who pulls from whom. Its tracker
// (tracker.go) is a state machine: it has delays measured between a few pairs
// (survey.go, probe.go), keeps near nodes together in a chain (plan.go), and
// mends the chain around one that goes or stalls.
//
// A receiver (receiver.go) writes into a part beside the file's place (part.go),
// checks it against the manifest (blob.go), and serves it to the next
// (holding.go). The place is one that a user named, or in the cache (cache.go).
package distribution

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/rpc"
)

// errRefused reports a member that accepts no copies.
var errRefused = errors.New("it runs with --no-exec")

var errClosed = errors.New("the node is leaving")

// Config says what a node does for others. The zero Config lets it be a source,
// and fetch into the user's cache.
type Config struct {
	// AcceptCopies lets members write files here with [Spreader.Copy].
	AcceptCopies bool
	// Dir is where a relative destination starts. The default is the working folder.
	Dir string
	// CacheDir and CacheBytes replace the cache's folder and its bound.
	CacheDir   string
	CacheBytes int64
}

// Spreader is one node's part in spreading files. It is safe for concurrent use.
type Spreader struct {
	cfg     Config
	net     *routing.Overlay
	members *discovery.Membership
	log     *slog.Logger

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	offers     map[Blob][]*source
	holdings   map[ticket]*holding
	lastTicket ticket
}

// New returns a node's Spreader, which is a service of that node.
func New(net *routing.Overlay, members *discovery.Membership, log *slog.Logger, cfg Config) *Spreader {
	cfg.CacheBytes = cmp.Or(cfg.CacheBytes, defaultCacheBytes)
	s := &Spreader{
		cfg: cfg, net: net, members: members, log: log,
		offers: map[Blob][]*source{}, holdings: map[ticket]*holding{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	handle(s, serviceCopy, s.serveCopy)
	handle(s, serviceFetch, s.serveFetch)
	handle(s, servicePull, s.servePull)
	handle(s, serviceProbe, serveProbe)
	return s
}

// Leave ends the node's transfers. The others go on without it.
func (s *Spreader) Leave(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	return nil
}

// Close ends the node's transfers, and waits for them.
func (s *Spreader) Close() {
	_ = s.Leave(s.life) // it cannot fail
	s.running.Wait()
}

// begin admits a task that Close ends and waits for. The task calls done, once.
func (s *Spreader) begin(ctx context.Context) (_ context.Context, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, nil, errClosed
	}
	s.running.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		s.running.Done()
	}, nil
}

// background runs f until stop is called, which waits for it, or the node ends.
func (s *Spreader) background(f func(context.Context)) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	ctx, done, err := s.begin(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer done()
		f(ctx)
	}()
	return func() {
		cancel()
		<-ended
	}, nil
}

func handle[Up, Down any](s *Spreader, service rpc.Service[Up, Down], serve func(context.Context, rpc.Member[Down, Up])) {
	service.Handle(s.net.RPC(), func(ctx context.Context, c rpc.Member[Down, Up]) {
		ctx, done, err := s.begin(ctx)
		if err != nil {
			return
		}
		defer done()
		defer closeWith(ctx, c.Conn)()
		serve(ctx, c)
	})
}

// closeWith makes the end of ctx wake the calls that wait on c. The function that
// it returns closes c at once.
func closeWith(ctx context.Context, c *rpc.Conn) func() {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	return func() {
		stop()
		c.Close()
	}
}

// bell wakes one goroutine. Ringing it twice is the same as once.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
