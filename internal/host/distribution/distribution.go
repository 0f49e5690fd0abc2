// Package distribution brings a file from one node to many, and files back from many to one.
//
// The receivers form chains, and each passes bytes on as they arrive, so the source
// sends about one copy and all finish at about the same time. copy.go sends a file to a
// path that the user has named, and fetch.go brings a program into the cache (cache.go).
// folder.go sends a folder as one archive, and collect.go brings files back. destination.go
// says what a user's path means on a node.
//
// The node that has the file (source.go) decides who pulls from whom. Its tracker
// (tracker.go) is a state machine. It has delays measured between a few pairs (probe.go),
// chains near nodes together (topology.go), and repairs the chain around one that stalls.
//
// A receiver (receiver.go) keeps a file that is there already (obtain.go). Otherwise it
// takes a lock (lock.go), pulls the bytes (pull.go) into a partial file (part.go), and
// checks them against the manifest (blob.go).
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

// Config says what a node does for others. The zero Config lets it be a source,
// and fetch into the user's cache.
type Config struct {
	// AcceptCopies lets members write files here with [Service.Copy], and read them with
	// [Service.Collect].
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
	life    context.Context
	end     context.CancelCauseFunc

	mu         sync.Mutex
	offers     []*source // the oldest first
	shared     map[fileID]*sharedFile
	lastFileID fileID
}

// New returns the Service for a node, to be attached to it.
func New(net *routing.Overlay, members *discovery.Membership, log *slog.Logger, cfg Config) *Service {
	cfg.CacheBytes = cmp.Or(cfg.CacheBytes, defaultCacheBytes)
	s := &Service{cfg: cfg, net: net, members: members, log: log, shared: map[fileID]*sharedFile{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	handle(s, serviceCopy, s.serveCopy)
	handle(s, serviceCollect, s.serveCollect)
	methodLocate.Handle(net.RPC(), s.serveLocate)
	handle(s, serviceFetch, s.serveFetch)
	handle(s, servicePull, s.servePull)
	handle(s, serviceProbe, serveProbe)
	return s
}

// Leave is Close. The other nodes go on with their transfers without this one.
func (s *Service) Leave(context.Context) error {
	s.Close()
	return nil
}

// Close ends the node's transfers. The node waits for their streams when it closes.
func (s *Service) Close() { s.end(errors.New("the node is leaving")) }

// handle offers a service whose streams end with [Service.Close].
func handle[Request, Up, Down any](s *Service, service rpc.Service[Request, Up, Down], serve func(context.Context, Request, rpc.Member[Down, Up])) {
	service.Handle(s.net.RPC(), func(ctx context.Context, req Request, c rpc.Member[Down, Up]) {
		defer closeWith(s.life, c.Conn)()
		serve(ctx, req, c)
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
