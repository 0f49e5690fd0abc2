// Package distribution brings a file from one node to many.
//
// The receivers form chains, and each passes bytes on as they arrive, so the source
// sends about one copy and all finish at about the same time. copy.go sends a file to a
// path that the user has named, and fetch.go brings a program into the cache (cache.go).
//
// The node that has the file (source.go) decides who pulls from whom. Its tracker
// (tracker.go) is a state machine. It has delays measured between a few pairs
// (topology.go, probe.go), keeps near nodes together in a chain (plan.go), and repairs
// the chain around a node that fails or stalls (repair.go).
//
// A receiver (receiver.go) keeps a file that is there already (obtain.go). Otherwise it
// takes a lock (lock.go), pulls the bytes (pull.go) into a partial file (part.go), checks
// them against the manifest (blob.go), and shares them with the next (share.go).
package distribution

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/rpc"
)

var errClosed = errors.New("the node is leaving")

// Config says what a node does for others. The zero Config lets it be a source,
// and fetch into the user's cache.
type Config struct {
	// AcceptCopies lets members write files here with [Service.Copy].
	AcceptCopies bool
	// Dir is where a relative destination starts. The default is the working folder.
	Dir string
	// CacheDir and CacheBytes replace the cache's folder and its bound.
	CacheDir   string
	CacheBytes int64
}

// Service is one node's part in distributing files. It is safe for concurrent use.
type Service struct {
	cfg     Config
	net     *routing.Overlay
	members *discovery.Membership
	log     *slog.Logger
	work    *host.Supervisor

	mu         sync.Mutex
	offers     map[Blob][]*source
	shared     map[fileID]*sharedFile
	lastFileID fileID
}

// New returns a node's Service, which is a service of that node.
func New(net *routing.Overlay, members *discovery.Membership, log *slog.Logger, cfg Config) *Service {
	cfg.CacheBytes = cmp.Or(cfg.CacheBytes, defaultCacheBytes)
	s := &Service{
		cfg: cfg, net: net, members: members, log: log,
		work: host.NewSupervisor(false), offers: map[Blob][]*source{}, shared: map[fileID]*sharedFile{},
	}
	handle(s, serviceCopy, s.serveCopy)
	handle(s, serviceFetch, s.serveFetch)
	handle(s, servicePull, s.servePull)
	handle(s, serviceProbe, serveProbe)
	return s
}

// Leave ends the node's transfers. The others go on without it.
func (s *Service) Leave(context.Context) error {
	s.work.Kill()
	return nil
}

// Close ends the node's transfers, and waits for them.
func (s *Service) Close() { s.work.Close() }

// begin admits work that Close ends and waits for. The work calls done, once.
func (s *Service) begin(ctx context.Context) (_ context.Context, done func(), err error) {
	workDone, err := s.work.Admit("")
	if err != nil {
		return nil, nil, errClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.work.Life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		workDone()
	}, nil
}

// background runs f until stop is called, which waits for it, or the node ends.
func (s *Service) background(f func(context.Context)) (stop func(), err error) {
	ctx, done, err := s.begin(context.Background())
	if err != nil {
		return nil, err
	}
	return cond.Go(ctx, func(ctx context.Context) {
		defer done()
		f(ctx)
	}), nil
}

func handle[Up, Down any](s *Service, service rpc.Service[Up, Down], serve func(context.Context, rpc.Member[Down, Up])) {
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
